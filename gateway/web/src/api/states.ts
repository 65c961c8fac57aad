import type { Package, State, Task } from "./types";

/** `TASK_STATE_PARTIAL_SUCCESS` gives `partial_success`. */
export type StateWord<S = State> = S extends `${string}_STATE_${infer Word}`
  ? Lowercase<Word>
  : never;

export function stateWord(state: State) {
  return state.replace(/^.*_STATE_/, "").toLowerCase() as StateWord;
}

export function isIn(job: Task | Package, ...words: StateWord[]) {
  return words.includes(stateWord(job.state));
}

export function isActive(job: Task | Package) {
  return isIn(job, "pending", "running", "cancelling");
}
