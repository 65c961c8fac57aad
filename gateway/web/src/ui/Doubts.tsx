import type { Doubt } from "../api/types";
import { named, useText } from "../i18n";
import { count } from "../i18n/format";

/** Each reason to doubt a stored day, on a line of its own. */
export function Doubts({ of }: { of: Doubt[] }) {
  const t = useText();
  return of.map(({ reason, rows = 0, expectedRows = 0, detail = "" }) => (
    <div key={reason} className="doubt">
      <span className="day legend" data-doubtful />
      <span className="wrap">
        {named(t.doubts.reasons(count(rows), count(expectedRows), detail), reason)}
      </span>
    </div>
  ));
}
