// One saved text in IndexedDB, which holds the device's ledger.
import { Failure, failAs } from "./failures.js";

const NAME = "veilband";
const KEY = "saved";

/** Runs a task while no other tab can. @template T @param {() => Promise<T>} task */
export async function alone(task) {
  let began = false;
  try {
    return await navigator.locks.request(NAME, () => ((began = true), task()));
  } catch (error) {
    throw began ? error : new Failure("storage");
  }
}

/** @returns {Promise<string>} */
export const load = async () => (await transact("readonly", (store) => store.get(KEY))) ?? "";

/** Resolves once the text is on disk. @param {string} text */
export function save(text) {
  // A browser may say no. The link then brings the participant back.
  navigator.storage?.persist?.().catch(() => false);
  return transact("readwrite", (store) => store.put(text, KEY));
}

/** The database is opened each time, because a browser may clear it while the page is open.
 * @param {IDBTransactionMode} mode @param {(store: IDBObjectStore) => IDBRequest} use */
function transact(mode, use) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open(NAME);
    opening.onupgradeneeded = () => opening.result.createObjectStore(NAME);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  })
    .then((/** @type {IDBDatabase} */ database) =>
      new Promise((resolve, reject) => {
        const transaction = database.transaction(NAME, mode, { durability: "strict" });
        const request = use(transaction.objectStore(NAME));
        transaction.oncomplete = () => resolve(request.result);
        transaction.onabort = () => reject(transaction.error);
      }).finally(() => database.close()),
    )
    .catch(failAs("storage"));
}
