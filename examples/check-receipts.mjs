// Checks receipts by docs/specification.md, with no trailctl code.
// Needs Node 26 and Lemma's SDK; that page says how to install it.
import { isUtf8 } from "node:buffer";
import { createDecipheriv, createECDH, createHash, hkdfSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { commitDeep } from "@lemmaoracle/sdk";
import { secp256k1 } from "@noble/curves/secp256k1";
import { keccak_256 } from "@noble/hashes/sha3";

const usage = `usage: node check-receipts.mjs --registry URL [--trail ID] [--trust-before 2026-08-27T00:00:00Z]
         [--signer ADDRESS] [--key FILE] < RECEIPTS
Give --trail, --trust-before or both. Exits 0 only if there are receipts and all of them pass.`;
const flags = ["registry", "trail", "trust-before", "signer", "key"].map((name) => [name, { type: "string" }]);
const { registry, trail, "trust-before": before, signer, key } = parseArgs({ options: Object.fromEntries(flags) }).values;
const trusted = /T.*(Z|[+-]\d\d:\d\d)$/.test(before) ? Date.parse(before) : NaN; // never the host's zone
if (!registry || (before === undefined ? !trail : Number.isNaN(trusted))) {
  console.error(usage);
  process.exit(2);
}

function need(holds, otherwise) {
  if (!holds) throw new Error(otherwise);
}
const hash = (name, ...parts) => parts.reduce((h, part) => h.update(part), createHash(name)).digest();
const hex = (bytes) => "0x" + Buffer.from(bytes).toString("hex");
function unhex(text, size) {
  need(typeof text === "string" && new RegExp(`^0x[0-9a-f]{${2 * size}}$`).test(text), `expected ${size} bytes of hex`);
  return Buffer.from(text.slice(2), "hex");
}
const rootBytes = (root) => unhex("0x" + root.slice(2).padStart(64, "0"), 32);
const commitsTo = (value, { randomness, root }) =>
  commitDeep(value, { randomness: unhex(randomness, 31).toString("hex") }).root === root;
const hasExactly = (object, names) =>
  Object.keys(object).length === names.length && names.every((name) => object[name] === null || ["string", "number"].includes(typeof object[name]));

function cid(bytes) {
  const bits = [0x01, 0x55, 0x12, 0x20, ...hash("sha256", bytes)].map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return "b" + bits.replace(/.{1,5}/g, (five) => "abcdefghijklmnopqrstuvwxyz234567"[parseInt(five.padEnd(5, "0"), 2)]);
}

// Returns the form that is hashed, or null if there is none. It works on tokens,
// because JSON.parse rounds long integers and hides repeated keys.
function canonical(bytes) {
  if (!isUtf8(bytes)) return null;
  const text = bytes.toString();
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const open = [[]]; // for each unfinished container, its values, or its keys and values in turn
  let values = 0;
  for (let [token] of text.matchAll(/".*?(?<!\\)(?:\\\\)*"|[[\]{}]|[\w.+-]+/gs)) {
    if (token === "[" || token === "{") {
      if (open.push([]) - 1 > 10_000) return null;
      continue;
    } else if (token === "]") {
      token = `[${open.pop()}]`;
    } else if (token === "}") {
      const items = open.pop(), members = new Map();
      for (let i = 0; i < items.length; i += 2) members.set(JSON.parse(items[i]), `${items[i]}:${items[i + 1]}`);
      if (2 * members.size < items.length) return null;
      values -= members.size; // keys do not count
      token = `{${[...members.keys()].sort().map((name) => members.get(name))}}`;
    } else if (!/^-?[1-9]\d*$/.test(token)) {
      let value = JSON.parse(token);
      if (typeof value === "string" && !value.isWellFormed()) return null;
      if (value === Infinity || value === -Infinity) value = Math.sign(value) * Number.MAX_VALUE;
      token = JSON.stringify(value);
    }
    open.at(-1).push(token);
    values++;
  }
  return values > 4_000_000 ? null : open[0][0];
}

function eventHash(event) {
  const bytes = typeof event === "string" ? Buffer.from(event) : Buffer.from(event.base64, "base64");
  return hex(hash("sha256", canonical(bytes) ?? Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n"), "latin1")));
}

function parse(bytes) {
  need(canonical(bytes), "step 1: not JSON, or a repeated key or broken text");
  return JSON.parse(bytes);
}

// The SDK's decrypt returns parsed JSON, in which a repeated key no longer shows.
function unseal(sealed) {
  need(key, "sealed: give --key");
  const ecdh = createECDH("secp256k1");
  ecdh.setPrivateKey(readFileSync(key, "utf8").trim(), "hex");
  const secret = hkdfSync("sha256", ecdh.computeSecret(sealed.subarray(0, 33)), "", "lemma-doc-encrypt", 32);
  const aes = createDecipheriv("aes-256-gcm", secret, sealed.subarray(33, 45)).setAuthTag(sealed.subarray(-16));
  return Buffer.concat([aes.update(sealed.subarray(45, -16)), aes.final()]);
}

function treeRoot(leaf, index, count, path) {
  need(Number.isInteger(index) && index >= 0 && index < count && (count === 1) === (path.length === 0), "step 4: the path does not fit the tree");
  if (count === 1) return leaf;
  let split = 1;
  while (2 * split < count) split *= 2;
  const sibling = unhex(path.at(-1), 32), below = path.slice(0, -1);
  return index < split
    ? hash("sha256", "\x01", treeRoot(leaf, index, split, below), sibling)
    : hash("sha256", "\x01", sibling, treeRoot(leaf, index - split, count - split, below));
}

const documents = new Map(); // one look-up for each checkpoint
async function lookUp(docHash) {
  const reply = await fetch(`${registry.replace(/\/$/, "")}/v1/documents/${docHash}`, { redirect: "error", signal: AbortSignal.timeout(30_000) });
  need(reply.status === 200, `step 6: the registry answers ${reply.status}`);
  return reply.json();
}

function signerOf({ statement, root, signature }) {
  if (!signature) return null;
  const text = `trailctl checkpoint ${statement.trail} ${statement.number} ${root}`, bytes = unhex(signature, 65);
  const digest = keccak_256(Buffer.from(`\x19Ethereum Signed Message:\n${text.length}${text}`));
  const pair = secp256k1.Signature.fromCompact(bytes.subarray(0, 64));
  if (pair.hasHighS() || ![27, 28].includes(bytes[64])) return null;
  const publicKey = pair.addRecoveryBit(bytes[64] - 27).recoverPublicKey(digest).toRawBytes(false).subarray(1);
  return hex(keccak_256(publicKey).subarray(-20));
}

const labels = ["ts", "server", "tool", "actor", "outcome"];
const fields = [...labels, "subject", "events", "rest"];
const lists = { call: ["count", "callsRoot"], event: ["eventCount", "eventsRoot"], version: ["versionCount", "versionsRoot"] };
const only = (object, names) => Object.keys(object).every((name) => names.includes(name));

// Checks a whole record against the root and the docHash, and returns those two as bytes.
function checkWhole(receipt) {
  const members = [...labels, "argsHash", "eventHash"];
  need(hasExactly(receipt.record, members) || hasExactly(receipt.record, [...members, "resultHash"]), "step 1: not the members of a record");
  need(commitsTo(receipt.record, receipt), "step 2: the record does not give the root");
  const sealed = Buffer.from(receipt.ciphertext, "base64");
  need(sealed.toString("base64") === receipt.ciphertext, "step 3: the ciphertext is not base64");
  need(hex(hash("sha3-256", sealed)) === receipt.docHash && cid(sealed) === receipt.cid, "step 3: the ciphertext does not give docHash and cid");
  return [rootBytes(receipt.root), unhex(receipt.docHash, 32)];
}

const wholeMembers = ["docHash", "cid", "root", "randomness", "ciphertext"];

function format1Leaf(receipt) {
  need(only(receipt, [...wholeMembers, "record", "proof", "events"]), "step 1: a member that nothing vouches for");
  return hash("sha256", "\x00", ...checkWhole(receipt));
}

function format2Leaf(receipt) {
  const { kind, record, salts, digests } = receipt, shows = (field) => Object.hasOwn(salts, field);
  const members = ["kind", "record", "salts", "digests", "proof"];
  if (shows("subject")) members.push("subject");
  if (shows("events")) members.push("events");
  if (shows("rest")) members.push(...wholeMembers, "details");
  need(only(receipt, members) && only(salts, fields), "step 1: a member that nothing vouches for");
  need(Object.hasOwn(lists, kind) && hasExactly(digests, fields), "step 1: not a kind and eight digests");
  const shown = [...labels.filter(shows), ...(shows("events") ? ["eventHash", "resultHash"] : [])];
  need(shows("rest") || hasExactly(record, shown), "step 1: not the members that the salts name");
  const whole = shows("rest") && checkWhole(receipt);

  function bytesOf(field) {
    if (field === "events") return [record.eventHash, record.resultHash].map((h) => (h == null ? Buffer.alloc(32) : unhex(h, 32)));
    if (field === "rest") return [...whole, unhex(receipt.details, 32)];
    const value = field === "subject" ? receipt.subject : record[field];
    need(value === null || (typeof value === "string" && (value !== "" || field === "subject")), `step 1: ${field} is not text`);
    return [value ?? ""];
  }
  for (const field of fields.filter(shows)) {
    const digest = hash("sha256", unhex(salts[field], 16), ...bytesOf(field));
    need(hex(digest) === digests[field], field === "rest" ? "step 4: rest does not give its digest" : `step 2: ${field} does not give its digest`);
  }
  return hash("sha256", Buffer.from([0, Object.keys(lists).indexOf(kind)]), ...fields.map((field) => unhex(digests[field], 32)));
}

async function check(line) {
  let receipt = parse(line);
  if (receipt.sealedReceipt) receipt = parse(unseal(Buffer.from(receipt.sealedReceipt, "base64")));
  const { kind = "call", record, events, proof } = receipt, { checkpoint } = proof, { statement } = checkpoint;

  const format = receipt.kind === undefined ? 1 : 2;
  const leaf = format === 1 ? format1Leaf(receipt) : format2Leaf(receipt), [count, root] = lists[kind];
  need(hex(treeRoot(leaf, proof.index, statement[count], proof.path)) === statement[root], `step 4: the path does not give ${root}`);
  const stated = ["format", "trail", "number", "previous", ...lists.call, "manifestHash", "earlierFrom", "earlierTo"];
  if (format === 2) stated.push(...lists.event, ...lists.version, "order");
  need(hasExactly(statement, stated) && statement.format === format && commitsTo(statement, checkpoint), "step 5: the statement does not give the checkpoint's root");

  const docHash = hex(hash("sha3-256", `trailctl/checkpoint/${statement.trail}/${statement.number}`));
  if (!documents.has(docHash)) documents.set(docHash, lookUp(docHash));
  const document = await documents.get(docHash), registered = Date.parse(document.registeredAt);
  need(document.docHash === docHash && BigInt(document.commitmentRoot) === BigInt(checkpoint.root) && registered, "step 6: the registry has another root");
  need(trail === undefined || statement.trail === trail, "step 7: another trail");
  need(before === undefined || registered < trusted, "step 7: not registered before the trusted time");
  need(events === undefined || events.map(eventHash).join() === [record.eventHash, record.resultHash].filter(Boolean).join(), "step 8: not the record's events");
  need(signer === undefined || signerOf(checkpoint) === signer.toLowerCase(), "step 9: not signed by that address");

  const ts = Date.parse(record.ts), amongEarlier = statement.earlierFrom < ts && ts < statement.earlierTo;
  need(before !== undefined || !(amongEarlier && registered - ts > 48 * 3600_000), "step 10: late; give --trust-before");
  need(kind !== "version", "step 11: a second version of a registered call, so that call was modified");
}

let number = 0, passed = 0, failed = 0;
// Latin-1 keeps each byte as it is, so invalid UTF-8 is seen and not repaired.
for await (const line of createInterface({ input: process.stdin.setEncoding("latin1"), crlfDelay: Infinity })) {
  number++;
  if (/^[ \t]*$/.test(line)) continue;
  try {
    await check(Buffer.from(number === 1 ? line.replace(/^\xef\xbb\xbf/, "") : line, "latin1"));
    console.log(`${number} ok`);
    passed++;
  } catch (error) {
    console.log(`${number} FAILED ${error.message.replace(/[^ -~]/g, "?")}`); // it can quote the receipt
    failed++;
  }
}
console.error(`${passed} passed, ${failed} failed`);
process.exitCode = passed > 0 && failed === 0 ? 0 : 1;
