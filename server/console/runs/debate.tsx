import type { DebateDetails } from "#agents/debate/details.js";
import { asText, brief, count } from "../ui/format.js";
import { Section } from "../ui/layout.js";
import { Meter, Table } from "../ui/parts.js";

export function Debate({ details, winner }: { details: DebateDetails; winner: unknown }) {
  const { rounds, decidedIn = rounds, tally, transcript, rulings = [] } = details;
  const total = tally.reduce((sum, { votes }) => sum + votes, 0);
  const standings = tally.map(({ answer, votes, members }) => {
    const hasWon = asText(answer) === asText(winner);
    return [
      hasWon ? <strong>{brief(answer)} (won)</strong> : brief(answer),
      members.join(", "),
      <Meter key="" share={votes / total || 0} label={count(votes, "vote")} isLead={hasWon} />,
    ];
  });
  const turns = transcript.map(({ round, member, answer, reply, error }, i) => [
    round !== transcript[i - 1]?.round && `${round}${round > decidedIn ? " (set aside)" : ""}`,
    member,
    answer === null ? <span class="muted">abstained</span> : brief(answer),
    error ? <span class="error">{`${error.code}: ${error.message}`}</span> : brief(reply),
  ]);
  return (
    <>
      <Section title="Tally">
        <p>{[verdict(details, winner), setAside(details)].join(" ")}</p>
        <Table head={["Answer", "Members", "Votes"]} rows={standings} />
      </Section>
      <Section title={count(rounds, "round")}>
        <Table head={["Round", "Member", "Answer", "Reply"]} rows={turns} />
      </Section>
      {rulings.length > 0 && (
        <Section title="The judge">
          <Table head={["Choice", "Reply"]} rows={rulings.map(({ answer, reply }) => [brief(answer), brief(reply)])} />
        </Section>
      )}
    </>
  );
}

function verdict({ by, tally: [lead, second], rulings }: DebateDetails, winner: unknown): string {
  if (by === undefined || !lead) return "The debate ended without a winner.";
  const won = `“${brief(winner)}”`;
  const isLevel = lead.votes === second?.votes;
  if (by === "agreement") return `All members agreed on ${won}.`;
  if (by === "judge") {
    if (isLevel) return `The vote was a tie, and the judge chose ${won}.`;
    const agrees = asText(lead.answer) === asText(winner);
    return `The judge chose ${won}, ${agrees ? "as the vote did" : `overruling the vote for “${brief(lead.answer)}”`}.`;
  }
  const judge = rulings ? "The judge was asked twice and did not name the same answer, so the vote stands. " : "";
  if (isLevel)
    return `${judge}The vote was a tie. ${won} won because ${lead.members[0]} ranks first, by weight and then by order.`;
  return `${judge}${won} won the ${by === "weighted" ? "weighted " : ""}vote.`;
}

function setAside({ decidedIn }: DebateDetails): string {
  if (decidedIn === undefined) return "";
  return `Round ${decidedIn} was counted. What came after was set aside, as too many members gave no answer.`;
}
