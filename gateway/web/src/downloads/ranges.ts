// Fetches the parts of a package that are not kept yet, and puts the file together.

import { createSHA256 } from "hash-wasm";
import { ApiError, api, gatewayUrl, reply, send } from "../api/client";
import { dropParts, keepPart, keptParts, type Transfer } from "./storage";

const PART_BYTES = 10_000_000;
const AT_ONCE = 6;
const ATTEMPTS = 6;
const FIRST_WAIT_MS = 250;
const ROOM_WAIT_MS = 1000;
// A dead connection may never be reset.
const SILENCE_MS = 60_000;

export async function fetchParts(
  { id, size }: Transfer,
  signal: AbortSignal,
  onProgress: (bytes: number) => void,
) {
  const kept = await keptParts(id);
  const indexes = Array.from({ length: Math.ceil(size / PART_BYTES) }, (_, index) => index);
  const received = indexes.map((index) => kept.get(index)?.size ?? 0);
  const missing = indexes.filter((index) => !kept.has(index));
  const report = () => onProgress(received.reduce((sum, bytes) => sum + bytes, 0));
  let link: Promise<string> | undefined;

  async function fetchPart(index: number) {
    const start = index * PART_BYTES;
    for (let attempt = 1; ; attempt++) {
      link ??= newLink(id, signal);
      const used = link;
      let linked = false;
      try {
        const url = await used;
        linked = true;
        return await fetchRange(url, start, Math.min(PART_BYTES, size - start), signal, (bytes) => {
          received[index] = bytes;
          report();
        });
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof ApiError && error.reason === "TOO_MANY_STREAMS") {
          // The user's other downloads hold every place, and waiting for one is no failure.
          attempt--;
          await new Promise((wake) => setTimeout(wake, ROOM_WAIT_MS));
          continue;
        }
        // An object store's "expired" may look like any other failure, so each renews the link.
        if (link === used) link = undefined;
        const refused = !linked && !(error instanceof ApiError && error.isTransient);
        if (refused || attempt === ATTEMPTS) throw error;
        await new Promise((wake) => setTimeout(wake, FIRST_WAIT_MS * 2 ** (attempt - 1)));
      }
    }
  }

  async function takeTurns() {
    for (let index = missing.shift(); index !== undefined; index = missing.shift()) {
      await keepPart(id, index, await fetchPart(index));
    }
  }

  report();
  // Parts that are under way get to finish, although another has failed.
  const ends = await Promise.allSettled(Array.from({ length: AT_ONCE }, takeTurns));
  for (const end of ends) if (end.status === "rejected") throw end.reason;
}

async function newLink(id: string, signal: AbortSignal) {
  const call = api.POST("/packages/{id}:link", { params: { path: { id } }, body: {}, signal });
  return gatewayUrl((await reply(call)).url);
}

async function fetchRange(
  url: string,
  start: number,
  length: number,
  signal: AbortSignal,
  onBytes: (bytes: number) => void,
) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const response = await send(
      new Request(url, {
        headers: { Range: `bytes=${start}-${start + length - 1}` },
        // Through the cache, requests for one URL would wait for each other.
        cache: "no-store",
        signal: AbortSignal.any([signal, silence.signal]),
      }),
    );
    const reader = (response.body as ReadableStream<Uint8Array<ArrayBuffer>>).getReader();
    const chunks = [];
    let bytes = 0;
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      chunks.push(read.value);
      bytes += read.value.length;
      if (bytes > length) break;
      clearTimeout(watchdog);
      watchdog = watch();
      onBytes(bytes);
    }
    if (bytes !== length) throw new ApiError("a part has the wrong size", 502, "WRONG_PART_SIZE");
    return new Blob(chunks);
  } catch (error) {
    silence.abort();
    onBytes(0);
    throw error instanceof ApiError ? error : new ApiError(String(error), 0);
  } finally {
    clearTimeout(watchdog);
  }
}

/** The whole file, if it has the package's SHA-256. Otherwise its parts are dropped. */
export async function assemble({ id, sha256 }: Transfer) {
  const parts = [...(await keptParts(id))].sort(([a], [b]) => a - b).map(([, part]) => part);
  const hash = await createSHA256();
  try {
    for (const part of parts) hash.update(new Uint8Array(await part.arrayBuffer()));
    if (hash.digest() !== sha256) throw new ApiError("wrong SHA-256", 502, "WRONG_CHECKSUM");
  } catch (error) {
    await dropParts(id);
    throw error;
  }
  return new Blob(parts, { type: "application/zip" });
}
