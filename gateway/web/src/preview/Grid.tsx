// biome-ignore-all lint/a11y/useSemanticElements: a table cannot leave out what is not in view
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid has the focus, and names its active part
// biome-ignore-all lint/a11y/useKeyWithClickEvents: the grid takes the keys
// biome-ignore-all lint/suspicious/noArrayIndexKey: a cell is known by its place alone

import { CloseButton } from "@mantine/core";
import { useVirtualizer } from "@tanstack/react-virtual";
import { type KeyboardEvent, useEffect, useId, useMemo, useRef, useState } from "react";
import { useText } from "../i18n";
import { Facts } from "../ui/Facts";

const ROW_PX = 24;
// The rest of a cell shows when its row is chosen.
const CELL_CHARACTERS = 500;
const ROW_CHARACTERS = 100_000;
const SAMPLE_ROWS = 2000;

interface Props {
  rows: string[][];
  /** Indexes into `rows`, in order. */
  shown: number[];
  hasHeader: boolean;
  pattern?: RegExp;
}

/** In characters. The last column takes what room is left, so it may be wider. */
function columnWidths(rows: string[][]) {
  const widths: number[] = [];
  for (const [index, row] of rows.entries()) {
    if (index >= SAMPLE_ROWS && row.length <= widths.length && widths.length > 1) continue;
    for (const [column, cell] of row.entries()) {
      const text = cell.slice(0, CELL_CHARACTERS);
      const wide = index < SAMPLE_ROWS ? (text.match(/[\u2e80-\uffff]/g)?.length ?? 0) : 0;
      widths[column] = Math.max(widths[column] ?? 0, text.length + wide);
    }
  }
  return widths.map((width, column) => (column < widths.length - 1 ? Math.min(width, 48) : width));
}

export function Grid({ rows, shown, hasHeader, pattern }: Props) {
  const t = useText();
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const [chosen, setChosen] = useState(-1);
  const top = hasHeader ? ROW_PX : 0;
  const list = useVirtualizer({
    count: shown.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_PX,
    paddingStart: top,
    scrollPaddingStart: top,
    overscan: 10,
  });
  // biome-ignore lint/correctness/useExhaustiveDependencies: clearing a search shows the chosen row among its neighbours
  useEffect(() => {
    if (shown.length) list.scrollToIndex(Math.max(shown.indexOf(chosen), 0), { align: "center" });
  }, [pattern]);
  const widths = useMemo(() => columnWidths(rows), [rows]);
  const columns = [String(rows.length).length, ...widths].map((width) => `calc(${width}ch + 18px)`);
  const layout = {
    gridTemplateColumns: `${columns.slice(0, -1).join(" ")} minmax(${columns.at(-1)}, 1fr)`,
  };
  const header = widths.map((_, column) => rows[0]?.[column] ?? "");

  const move = (event: KeyboardEvent) => {
    const page = Math.floor(event.currentTarget.clientHeight / ROW_PX) - 2;
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    const step = steps[event.key as keyof typeof steps];
    if (!step || !shown.length) return;
    event.preventDefault();
    const place = Math.max(0, Math.min(shown.indexOf(chosen) + step, shown.length - 1));
    setChosen(shown[place] as number);
    list.scrollToIndex(place);
  };
  const visible = list.getVirtualItems();
  const row = rows[chosen];
  return (
    <>
      <div
        ref={scroller}
        className="panel rows mono"
        role="grid"
        tabIndex={0}
        aria-label={t.preview.content}
        aria-rowcount={shown.length + Number(hasHeader)}
        aria-activedescendant={
          visible.some(({ index }) => shown[index] === chosen) ? id + chosen : undefined
        }
        onKeyDown={move}
      >
        <div style={{ height: list.getTotalSize(), minWidth: `calc(${columns.join(" + ")})` }}>
          {hasHeader && (
            <div role="row" aria-rowindex={1} className="rows-header" style={layout}>
              {["#", ...header].map((name, column) => (
                <div key={column} role="columnheader">
                  {name.slice(0, CELL_CHARACTERS)}
                </div>
              ))}
            </div>
          )}
          {visible.map(({ index: place, start }) => {
            const index = shown[place] as number;
            return (
              <div
                key={index}
                id={id + index}
                role="row"
                aria-rowindex={place + 1 + Number(hasHeader)}
                aria-selected={index === chosen}
                style={{ ...layout, top: start }}
                onClick={() => setChosen(index)}
              >
                <div role="rowheader">{index + 1}</div>
                {rows[index]?.map((cell, column) => (
                  <div key={column} role="gridcell">
                    <Marked text={cell} most={CELL_CHARACTERS} pattern={pattern} />
                  </div>
                ))}
              </div>
            );
          })}
        </div>
      </div>
      {row && (
        <section className="panel chosen-row" aria-label={t.preview.chosenRow} tabIndex={0}>
          <CloseButton size="sm" aria-label={t.preview.hideRow} onClick={() => setChosen(-1)} />
          <Facts
            of={row.map((cell, column) => [
              hasHeader ? (header[column] as string) : String(chosen + 1),
              cell && (
                <span key={column} className="mono wrap">
                  <Marked text={cell} most={ROW_CHARACTERS} pattern={pattern} />
                </span>
              ),
            ])}
          />
        </section>
      )}
    </>
  );
}

function Marked({ text, most, pattern }: { text: string; most: number; pattern?: RegExp }) {
  const part = text.length > most ? `${text.slice(0, most - 1)}…` : text;
  if (!pattern) return part;
  return part.split(pattern).map((piece, n) => (n % 2 ? <mark key={n}>{piece}</mark> : piece));
}
