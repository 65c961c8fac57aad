const QUOTED = /["“]([^"“”\n]*)["”]/g;

/**
 * The server splits typed serials at spaces and commas, but takes a file's lines whole. So those
 * typed in quotes go as further lines of the file, which is in base64.
 */
export function serialFields(typed: string, file: string) {
  const whole = [...typed.matchAll(QUOTED)].map(([, serial]) => `\n${serial}`).join("");
  const lines = Array.from(new TextEncoder().encode(whole), (byte) => String.fromCharCode(byte));
  return {
    sites: [typed.replace(QUOTED, " ")],
    sitesFile: whole ? btoa(atob(file) + lines.join("")) : file,
  };
}
