// Compiles rules to the classic BPF that seccomp runs; see seccomp(2).
import { ARCHITECTURES, LAST_KNOWN, SYSCALLS, type Syscall } from "./syscalls.js";

export const EPERM = 1;
export const EACCES = 13;
export const ENOSYS = 38;

/** A test of the low 32 bits of an argument, after `mask`: that they are one of `values`, or with `not`, none. */
export type Condition = { arg: number; mask?: number; not?: boolean; values: number[] };

/** These calls give `errno` without being made, if the condition holds. With 0 they seem to succeed. */
export type Rule = { calls: Syscall[]; errno?: number; when?: Condition };

type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number];

const [LOAD, AND, IF_EQUAL, IF_ABOVE, RETURN] = [0x20, 0x54, 0x15, 0x25, 0x06];
const [NUMBER, ARCHITECTURE, ARGUMENTS] = [0, 4, 16];
const [ALLOW, ERRNO, KILL_PROCESS] = [0x7fff0000, 0x50000, 0x80000000];

/** Undefined on a processor whose calls are not in the table. */
export function compile(rules: Rule[]): Uint8Array | undefined {
  const architecture = ARCHITECTURES[process.arch];
  if (!architecture) return undefined;
  const program: Instruction[] = [
    // Another architecture's interface, such as i386 on x64, has other numbers.
    [LOAD, 0, 0, ARCHITECTURE],
    [IF_EQUAL, 1, 0, architecture.audit],
    [RETURN, 0, 0, KILL_PROCESS],
    [LOAD, 0, 0, NUMBER],
    [IF_ABOVE, 0, 1, LAST_KNOWN],
    [RETURN, 0, 0, ERRNO | ENOSYS],
  ];
  for (const { calls, errno = EPERM, when } of rules) {
    const refusal: Instruction = [RETURN, 0, 0, ERRNO | errno];
    const body: Instruction[] = when ? [...test(when), refusal, [LOAD, 0, 0, NUMBER]] : [refusal];
    for (const number of calls.flatMap((call) => SYSCALLS[call][architecture.column] ?? [])) {
      program.push([IF_EQUAL, 0, body.length, number], ...body);
    }
  }
  program.push([RETURN, 0, 0, ALLOW]);
  const words = program.flatMap(([code, ifTrue, ifFalse, operand]) => [
    code | (ifTrue << 16) | (ifFalse << 24),
    operand,
  ]);
  return new Uint8Array(Uint32Array.from(words).buffer);
}

/** Goes on to the instruction that follows it if the condition holds, and otherwise skips that one. */
function test({ arg, mask = 0xffffffff, not, values }: Condition): Instruction[] {
  const comparisons = values.map((value, index): Instruction => {
    const left = values.length - 1 - index;
    return not ? [IF_EQUAL, left + 1, 0, value] : [IF_EQUAL, left, left ? 0 : 1, value];
  });
  return [[LOAD, 0, 0, ARGUMENTS + 8 * arg], [AND, 0, 0, mask], ...comparisons];
}
