// These forms read the same in both languages.

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;
const SECOND = ["second", 1] as const;

export function count(value: number | string) {
  return Number(value).toLocaleString("en");
}

/** YYYY-MM-DD in the browser's zone. */
export function day(date: Date) {
  return date.toLocaleDateString("sv");
}

export function moment(time: string | undefined) {
  return time ? new Date(time).toLocaleString("sv") : "";
}

export function bytes(size: number | string) {
  const power = Math.min(Math.floor(Math.log10(Math.max(Number(size), 1)) / 3), 4);
  const unit = ["B", "kB", "MB", "GB", "TB"][power];
  return `${(Number(size) / 1000 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

/** "3600s" in its largest fitting unit, rounded up. */
export function duration(text: string, locale: string) {
  const seconds = Number.parseFloat(text);
  const [unit, length] =
    seconds < 90 ? ["second", 1] : seconds < 5400 ? ["minute", 60] : ["hour", 3600];
  return Math.ceil(seconds / length).toLocaleString(locale, { style: "unit", unit });
}

/** "300s" exactly, in the largest unit that divides it. */
export function period(text: string, locale: string) {
  const seconds = Number.parseFloat(text);
  const [unit, length] = UNITS.find(([, length]) => seconds % length === 0) ?? SECOND;
  return (seconds / length).toLocaleString(locale, { style: "unit", unit });
}

/** In its largest whole unit. A time ahead of the browser's clock counts as now. */
export function ago(seconds: number, locale: string) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? SECOND;
  const words = new Intl.RelativeTimeFormat(locale, { numeric: seconds < 1 ? "auto" : "always" });
  return words.format(-Math.floor(Math.max(seconds, 0) / length), unit);
}
