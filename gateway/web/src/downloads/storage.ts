// What outlasts a reload: the unfinished downloads, and the parts that they have.

import { type DBSchema, type IDBPDatabase, openDB } from "idb";

export interface Transfer {
  /** The package's. */
  id: string;
  userId: string;
  name: string;
  size: number;
  sha256: string;
  paused: boolean;
}

interface Stores extends DBSchema {
  transfers: { key: string; value: Transfer };
  parts: { key: [id: string, index: number]; value: Blob };
}

let opened: Promise<IDBPDatabase<Stores>> | undefined;
const inMemory = new Map<string, Map<number, Blob>>();

/** Undefined if the browser refuses, as when its quota is short. Downloads then go on in memory. */
async function stored<T>(use: (database: IDBPDatabase<Stores>) => Promise<T>) {
  try {
    opened ??= openDB<Stores>("datadownload", 1, {
      upgrade(database) {
        database.createObjectStore("transfers", { keyPath: "id" });
        database.createObjectStore("parts");
      },
    });
    return await use(await opened);
  } catch {
    return undefined;
  }
}

function partsOf(id: string) {
  return IDBKeyRange.bound([id, 0], [id, Infinity]);
}

export async function unfinished() {
  return (await stored((database) => database.getAll("transfers"))) ?? [];
}

export async function remember(transfer: Transfer) {
  await stored((database) => database.put("transfers", transfer));
}

export async function keepPart(id: string, index: number, part: Blob) {
  if (await stored((database) => database.put("parts", part, [id, index]))) return;
  inMemory.set(id, (inMemory.get(id) ?? new Map()).set(index, part));
}

/** By index. A stored part stays on the disk until it is read. */
export async function keptParts(id: string) {
  const parts = new Map(inMemory.get(id));
  await stored(async (database) => {
    for await (const { key, value } of database.transaction("parts").store.iterate(partsOf(id))) {
      parts.set(key[1], value);
    }
  });
  return parts;
}

export async function dropParts(id: string) {
  inMemory.delete(id);
  await stored((database) => database.delete("parts", partsOf(id)));
}

/** Its stored parts stay until the next sweep, since the browser may still be saving them. */
export async function forget(id: string) {
  inMemory.delete(id);
  await stored((database) => database.delete("transfers", id));
}

/** Drops the parts that belong to no unfinished download. */
export async function sweep() {
  await stored(async (database) => {
    const change = database.transaction(["transfers", "parts"], "readwrite");
    const parts = change.objectStore("parts");
    const wanted = await change.objectStore("transfers").getAllKeys();
    const ids = new Set((await parts.getAllKeys()).map(([id]) => id));
    const orphans = [...ids].filter((id) => !wanted.includes(id));
    await Promise.all([...orphans.map((id) => parts.delete(partsOf(id))), change.done]);
  });
}
