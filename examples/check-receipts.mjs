// Checks receipts, and proofs of completeness, by docs/specification.md, with no trailctl code.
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
Give --trail, --trust-before or both. Exits 0 only if there are receipts and all of them pass,
or if they are a proof of completeness with no gap. One with a gap exits 3.`;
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
const locate = (trail, number) => hex(hash("sha3-256", `trailctl/checkpoint/${trail}/${number}`));
async function lookUp(docHash) {
  const reply = await fetch(`${registry.replace(/\/$/, "")}/v1/documents/${docHash}`, { redirect: "error", signal: AbortSignal.timeout(30_000) });
  need(reply.status === 200 || reply.status === 404, `step 6: the registry answers ${reply.status}`);
  return reply.status === 200 ? reply.json() : null;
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

function checkStatement(checkpoint, format) {
  const { statement } = checkpoint, stated = ["format", "trail", "number", "previous", ...lists.call, "manifestHash", "earlierFrom", "earlierTo"];
  if (format === 2) stated.push(...lists.event, ...lists.version, "order");
  if (format === 2) stated.push("outlineHash");
  need(hasExactly(statement, stated) && statement.format === format && commitsTo(statement, checkpoint), "step 5: the statement does not give the checkpoint's root");
}

// Returns when a checkpoint was registered.
async function checkRegistration({ statement, root }) {
  const docHash = locate(statement.trail, statement.number);
  if (!documents.has(docHash)) documents.set(docHash, lookUp(docHash));
  const document = await documents.get(docHash);
  need(document, "step 6: the registry answers 404");
  const registered = Date.parse(document.registeredAt);
  need(document.docHash === docHash && BigInt(document.commitmentRoot) === BigInt(root) && registered, "step 6: the registry has another root");
  need(trail === undefined || statement.trail === trail, "step 7: another trail");
  need(before === undefined || registered < trusted, "step 7: not registered before the trusted time");
  return registered;
}

const checkSigner = (checkpoint) => need(signer === undefined || signerOf(checkpoint) === signer.toLowerCase(), "step 9: not signed by that address");

// Returns the receipt's leaf.
async function checkReceipt(receipt) {
  const { kind = "call", record, events, proof } = receipt, { checkpoint } = proof, { statement } = checkpoint;

  const format = receipt.kind === undefined ? 1 : 2;
  const leaf = format === 1 ? format1Leaf(receipt) : format2Leaf(receipt), [count, root] = lists[kind];
  need(hex(treeRoot(leaf, proof.index, statement[count], proof.path)) === statement[root], `step 4: the path does not give ${root}`);
  checkStatement(checkpoint, format);
  const registered = await checkRegistration(checkpoint);
  need(events === undefined || events.map(eventHash).join() === [record.eventHash, record.resultHash].filter(Boolean).join(), "step 8: not the record's events");
  checkSigner(checkpoint);

  const ts = Date.parse(record.ts), amongEarlier = statement.earlierFrom < ts && ts < statement.earlierTo;
  need(before !== undefined || !(amongEarlier && registered - ts > 48 * 3600_000), "step 10: late; give --trust-before");
  need(kind !== "version", "step 11: a second version of a registered call, so that call was modified");
  return leaf;
}

function rootOver(nodes) {
  if (nodes.length < 2) return nodes[0] ?? hash("sha256");
  let split = 1;
  while (2 * split < nodes.length) split *= 2;
  return hash("sha256", "\x01", rootOver(nodes.slice(0, split)), rootOver(nodes.slice(split)));
}

const hashOf = (value) => eventHash(JSON.stringify(value));
const addsUp = (stretches, entries, root) =>
  stretches.reduce((sum, stretch) => sum + stretch.entries, 0) === entries && hex(rootOver(stretches.map((stretch) => unhex(stretch.root, 32)))) === root;
const gaps = new Set();

// Follows a proof of completeness. Each yield waits for its next line, and it returns what is proved.
async function* follow(claim) {
  const { servers = [], tools = [], actors = [], subjects = [], outcomes = [], through } = claim;
  const since = Date.parse(claim.since), until = Date.parse(claim.until), filters = { server: servers, tool: tools, subject: subjects, outcome: outcomes };
  need(only(claim, ["trail", "through", "since", "until", "servers", "tools", "actors", "subjects", "outcomes"]) && Number.isInteger(through) && through > 0 &&
    [claim.since, claim.until].every((time) => new Date(time).toJSON() === time) && since < until &&
    [actors, ...Object.values(filters)].every(Array.isArray) && actors.length === subjects.length, "rule 1: not a claim");
  const meets = ({ span, untimed }) => untimed || (Date.parse(span.to) >= since && Date.parse(span.from) < until);
  const isWithheld = (line) => line.completeness?.withheld && gaps.add("a part is withheld");
  const shows = (call, field) => Object.hasOwn(call.salts, field);
  const valueOf = (call, field) => (field === "subject" ? call.subject : call.record[field]) ?? "";
  const filtered = Object.keys(filters).filter((field) => filters[field].length > 0);
  const excludes = (call) =>
    (shows(call, "ts") && (Date.parse(call.record.ts) < since || Date.parse(call.record.ts) >= until)) ||
    filtered.some((field) => shows(call, field) && !filters[field].includes(valueOf(call, field)) && !(field === "outcome" && call.record.outcome === "unknown"));

  let latestPseudonym = 0, receipts = 0;
  for (const [i, actor] of actors.entries()) {
    const line = yield, leaf = line.completeness?.pseudonym;
    if (isWithheld(line)) continue;
    need(leaf && shows(leaf, "actor") && shows(leaf, "subject") && leaf.record.actor === actor && leaf.subject === subjects[i] &&
      leaf.proof.checkpoint.statement.trail === claim.trail, "rule 2: no leaf shows the actor's pseudonym");
    await checkReceipt(leaf);
    latestPseudonym = Math.max(latestPseudonym, leaf.proof.checkpoint.statement.number);
  }

  async function* followBlock(block, kind, checkpoint) {
    const leaves = [];
    while (leaves.length < block.entries) {
      const line = yield, step = line.completeness, call = step ? step.other : line;
      if (isWithheld(line)) return;
      if (step?.erased) {
        gaps.add("an entry is erased");
        leaves.push(unhex(step.erased, 32));
        continue;
      }
      need(call?.kind === kind, "rule 5: a call is lacking");
      if (step) {
        need(!call.proof && !shows(call, "rest") && excludes(call), "rule 5: nothing shows that a call does not fit");
        leaves.push(format2Leaf(call));
        continue;
      }
      need(["ts", ...filtered].every((field) => shows(call, field)) && !excludes(call) && call.proof.checkpoint.root === checkpoint.root, "rule 5: a receipt does not fit");
      if (call.record.ts === null) gaps.add("a call has no time");
      leaves.push(await checkReceipt(call));
      receipts++;
    }
    need(hex(rootOver(leaves)) === block.root, "rule 5: the calls do not give their block's root");
  }

  let from = Infinity, to = -Infinity, closing = through, hasLeapt = false;
  function cover(past, number) {
    if (!past.to) return;
    [from, to] = [Math.min(from, Date.parse(past.from)), Math.max(to, Date.parse(past.to))];
    if (Date.parse(past.to) >= until - 1) closing = number;
  }
  for (let number = through, root; number > 0; number--) {
    const line = yield;
    if (isWithheld(line)) break;
    const { checkpoint, outline, leap, ...more } = line.completeness?.run ?? {}, statement = checkpoint?.statement;
    need(statement?.trail === claim.trail && statement.number === number && (number === through || checkpoint.root === root) && only(more, []),
      `rule 3: checkpoint ${number} is lacking`);
    checkStatement(checkpoint, 2);
    checkSigner(checkpoint);
    need(hashOf(outline) === statement.outlineHash && addsUp(outline.calls, statement.count, statement.callsRoot) &&
      addsUp(outline.versions, statement.versionCount, statement.versionsRoot), "rule 3: not the checkpoint's outline");
    if (number === through && until >= Math.floor((await checkRegistration(checkpoint)) / 1000) * 1000 + 1000) gaps.add("the period ends after the last checkpoint");
    cover(outline.past, number);
    root = statement.previous;
    if (leap !== undefined) {
      const earlier = outline.earlier.find(({ first }) => first === leap);
      need(earlier && leap >= 1 && leap < number && !meets(earlier), "rule 3: a leap over runs that can have calls of the period");
      if (!hasLeapt && before === undefined && (await checkRegistration(checkpoint)) >= since) gaps.add("a leap is from after the period began");
      cover(earlier.past, leap);
      [number, root, hasLeapt] = [leap, earlier.previous, true];
    }
    for (const [kind, segments] of [["call", outline.calls], ["version", outline.versions]]) {
      for (const segment of segments.filter(meets)) {
        const line = yield, blocks = line.completeness?.blocks;
        if (isWithheld(line)) continue;
        need(blocks && hashOf(blocks) === segment.blocks && addsUp(blocks, segment.entries, segment.root), "rule 4: not the segment's blocks");
        for (const block of blocks.filter(meets)) yield* followBlock(block, kind, checkpoint);
      }
    }
  }
  need((yield).completeness?.end === hashOf(claim), "rule 6: not the end of this claim's proof");

  if (from > since || to < until - 1) gaps.add("the trail does not cover the period");
  if (before === undefined && latestPseudonym > closing) gaps.add("a pseudonym is from after the period was covered");
  const later = await lookUp(locate(claim.trail, through + 1));
  if (later && !(Date.parse(later.registeredAt) >= trusted)) gaps.add("the registry has a later checkpoint");
  return `exactly these ${receipts} calls fit ${JSON.stringify(claim)}`;
}

let proof, proved;
async function check(text, isFirst) {
  let line = parse(text);
  if (line.sealedReceipt) line = parse(unseal(Buffer.from(line.sealedReceipt, "base64")));
  need(!("completeness" in line) || (Object.keys(line).length === 1 && Object.keys(line.completeness).length === 1), "rule 1: not a step");
  if (isFirst && line.completeness?.claim) proof = follow(line.completeness.claim);
  if (!proof) {
    need(!line.completeness, "rule 1: the proof does not start with its claim");
    return checkReceipt(line);
  }
  need(!proved, "rule 6: a line after the end");
  const { done, value } = await proof.next(line);
  need(!done || value, "the proof has failed already");
  proved = value;
}

const printable = (text) => text.replace(/[^ -~]/g, "?"); // it can quote the receipt
let number = 0, passed = 0, failed = 0;
// Latin-1 keeps each byte as it is, so invalid UTF-8 is seen and not repaired.
for await (const line of createInterface({ input: process.stdin.setEncoding("latin1"), crlfDelay: Infinity })) {
  number++;
  if (/^[ \t]*$/.test(line)) continue;
  try {
    await check(Buffer.from(number === 1 ? line.replace(/^\xef\xbb\xbf/, "") : line, "latin1"), passed + failed === 0);
    console.log(`${number} ok`);
    passed++;
  } catch (error) {
    console.log(`${number} FAILED ${printable(error.message)}`);
    failed++;
  }
}
console.error(`${passed} passed, ${failed} failed`);
if (proof && failed === 0) console.error(printable(!proved ? "The proof stops before its end" : gaps.size ? `Not proved: ${[...gaps].join("; ")}` : `Proved: ${proved}`));
process.exitCode = passed === 0 || failed > 0 || (proof && !proved) ? 1 : gaps.size > 0 ? 3 : 0;
