import { useState } from "preact/hooks";
import type { Wait } from "../api/types.js";
import { asText } from "../ui/format.js";
import { Button, Field } from "../ui/forms.js";
import { parseJson, placeholderFor } from "../ui/json.js";

/** The body of a decision. */
export type Choice = {
  reject?: boolean;
  reason?: string;
  input?: unknown;
  value?: unknown;
  typed?: boolean;
  force?: boolean;
};

/** `decide` takes a function, so that it can report what the form cannot read. */
type FormProps = { wait: Wait; isOff: boolean; decide(choice: () => Choice): void };

export function ApprovalForm({ wait: { input }, isOff, decide }: FormProps) {
  const [reason, setReason] = useState<string>();
  const [edit, setEdit] = useState<string>();
  const edited = () => (edit === undefined || typeof input === "string" ? edit : parseJson(edit));
  return (
    <>
      {edit !== undefined && (
        <Field label="Edited input">
          <textarea class="code" rows={6} value={edit} onInput={({ currentTarget }) => setEdit(currentTarget.value)} />
        </Field>
      )}
      <Field label="Reason (optional; the agent may tell the customer why you reject)">
        <input maxLength={10_000} onInput={({ currentTarget }) => setReason(currentTarget.value || undefined)} />
      </Field>
      <div class="row">
        <Button kind="primary" isOff={isOff} onPress={() => decide(() => ({ reason, input: edited() }))}>
          {edit === undefined ? "Approve" : "Approve the edit"}
        </Button>
        <Button kind="danger" isOff={isOff} onPress={() => decide(() => ({ reason, reject: true }))}>
          Reject
        </Button>
        <Button kind="quiet" onPress={() => setEdit(edit === undefined ? asText(input, 2) : undefined)}>
          {edit === undefined ? "Edit" : "Discard the edit"}
        </Button>
      </div>
    </>
  );
}

export function AnswerForm({ wait: { schema }, isOff, decide }: FormProps) {
  const [text, setText] = useState("");
  const options = schema?.type === "boolean" ? [true, false] : schema?.enum;
  if (Array.isArray(options)) {
    return (
      <div class="row">
        {options.map((value) => (
          <Button key={asText(value)} isOff={isOff} onPress={() => decide(() => ({ value }))}>
            {value === true ? "Yes" : value === false ? "No" : asText(value)}
          </Button>
        ))}
      </div>
    );
  }
  const isJson = schema?.type === "object" || schema?.type === "array";
  const answer = () => (isJson ? { value: parseJson(text) } : { value: text, typed: true });
  return (
    <>
      <Field label={isJson ? "Your answer, as JSON" : "Your answer"}>
        <textarea
          rows={2}
          placeholder={placeholderFor(schema)}
          onInput={({ currentTarget }) => setText(currentTarget.value)}
        />
      </Field>
      <div class="row">
        <Button kind="primary" isOff={isOff || text.trim() === ""} onPress={() => decide(answer)}>
          Answer
        </Button>
      </div>
    </>
  );
}
