# The MMLU-Pro figures of docs/evaluation.md. Run this in an empty folder, with DATA set to the folder of votes.jsonl.
# That file joins nine models' answers from MMLU-Pro's eval_results, one { id, category, gold, votes } a line, where
# votes maps each model to its letter or null.
awk 'NR % 2 == 1' "$DATA/votes.jsonl" > even.jsonl   # rows 0, 2, 4, ...
awk 'NR % 2 == 0' "$DATA/votes.jsonl" > odd.jsonl
echo 'export default (row, ctx) => row.votes[ctx.name];' > recorded.mjs
cat > conclave.yaml <<'END'
agents:
  main:
    mode: debate
    rounds: 1
    members: [gemini-1.5-pro-002, gemini-1.5-flash-002, DeepSeek-Coder-V2, Meta-Llama-3_1-70B-Instruct,
      Qwen1.5-72B-Chat, jamba-1.5-large, Phi-3-mini-4k-instruct, Meta-Llama-3_1-8B-Instruct, Mixtral-8x7B-Instruct-v0.1]
  gemini-1.5-pro-002: &recorded { use: ./recorded.mjs, isolation: inline }
  gemini-1.5-flash-002: *recorded
  DeepSeek-Coder-V2: *recorded
  Meta-Llama-3_1-70B-Instruct: *recorded
  Qwen1.5-72B-Chat: *recorded
  jamba-1.5-large: *recorded
  Phi-3-mini-4k-instruct: *recorded
  Meta-Llama-3_1-8B-Instruct: *recorded
  Mixtral-8x7B-Instruct-v0.1: *recorded
END
conclave eval odd.jsonl --expect gold --fit even.jsonl --no-record --report report.html
