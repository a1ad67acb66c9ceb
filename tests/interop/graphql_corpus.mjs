// Usage: graphql_corpus.mjs SEED COUNT. Prints requests, half of them damaged, each with the root
// fields that graphql-js would run for it, or null if it would run none.
import { getOperationAST, Kind, parse } from "graphql";

let state = Number(process.argv[2]);

/** @param {number} limit */
function below(limit) {
  state = (state * 48271) % 2147483647;
  return state % limit;
}

/** @template T @param {T[]} choices @returns {T} */
const pick = (choices) => choices[below(choices.length)];
/** @param {() => string} make */
const maybe = (make) => (below(3) === 0 ? make() : "");
/** @param {() => string} make */
const some = (make) => Array.from({ length: 1 + below(3) }, make).join(gap());

const gap = () => pick([" ", " ", ",", "\n", "\r\n", "\t", "\ufeff", ' # } " mutation {\n']);
const name = () => pick(["a", "b", "secret", "on", "query", "mutation", "fragment", "true", "_1"]);
const SCALARS = [
  "0",
  "-1.5e+3",
  "null",
  '""',
  '"} # \\" \\\\"',
  '"\\u007d\\u{1F600}é"',
  '""" }\n\\ # """',
];
const QUOTING = '""" " }\n"" """'; // It is refused as an item of a list.
const DAMAGE = [
  ...'{}()[]"\\#:$@.,!=\n\r0e-a',
  '"""',
  '\\"""',
  "...",
  "\u2028",
  "\0",
  " on ",
  " secret ",
];

/** @param {number} depth @returns {string} */
function value(depth) {
  const nested = [
    () => `[${some(() => value(depth - 1))}]`,
    () => `{${name()}:${value(depth - 1)}}`,
  ];
  return pick([
    () => pick(SCALARS),
    () => pick(SCALARS),
    () => `$${name()}`,
    ...(depth ? nested : []),
  ])();
}

const parameters = () => `(${some(() => `${name()}:${below(9) ? value(1) : QUOTING}`)})`;
const directive = () => ` @${name()}${maybe(parameters)}`;

/** @param {number} depth @param {string[]} fragments @returns {string} */
function selections(depth, fragments) {
  const inner = () => selections(depth - 1, fragments);
  const field = () =>
    `${maybe(() => `${name()}:`)}${name()}${maybe(parameters)}${maybe(directive)}` +
    (depth ? maybe(inner) : "");
  const inline = () => `...${maybe(() => ` on ${name()}`)}${maybe(directive)}${inner()}`;
  const spread = () => `...${pick(fragments)}${maybe(directive)}`;

  return `{${some(() => pick([field, field, depth ? inline : field, fragments[0] ? spread : field])())}}`;
}

/** @param {string} title */
function operation(title) {
  const variables = () => `($${name()}:${pick(["T", "[T!]!"])}${maybe(() => `=${pick(SCALARS)}`)})`;
  const type = pick(["query", "query", "mutation", "subscription"]);

  return `${type} ${title}${maybe(variables)}${maybe(directive)}${selections(2, ["F", "G"])}`;
}

/** @param {string} text */
function damage(text) {
  const at = below(text.length);
  return text.slice(0, at) + (below(3) ? pick(DAMAGE) : "") + text.slice(at + below(3));
}

/** @param {string} query @param {string | null} operationName @returns {string[] | null} */
function rootFields(query, operationName) {
  const document = parse(query);
  const chosen = getOperationAST(document, operationName);
  const seen = new Set();

  /** @param {import("graphql").SelectionNode} node @returns {string[]} */
  function collect(node) {
    if (node.kind === Kind.FIELD) return [`${chosen.operation} ${node.name.value}`];
    if (node.kind === Kind.INLINE_FRAGMENT) return node.selectionSet.selections.flatMap(collect);
    if (seen.has(node.name.value)) return [];

    seen.add(node.name.value);
    const fragment = document.definitions.find(
      (each) => each.kind === Kind.FRAGMENT_DEFINITION && each.name.value === node.name.value,
    );
    return fragment?.selectionSet.selections.flatMap(collect) ?? [];
  }
  return chosen ? chosen.selectionSet.selections.flatMap(collect) : null;
}

for (let index = 0; index < Number(process.argv[3]); index++) {
  const operationName = pick([null, "A", "B"]);
  const whole = [
    ...(operationName ? ["A", "B"] : [""]).map(operation),
    `fragment F on T${selections(1, ["G"])}`,
    `fragment G on T${selections(1, [])}`,
  ].join(gap());
  const query = index % 2 ? damage(whole) : whole;
  let fields = null;

  try {
    fields = rootFields(query, operationName);
  } catch (error) {
    if (error.name !== "GraphQLError") throw error;
  }
  console.log(
    JSON.stringify({ request: { query, operationName }, fields, isWhole: query === whole }),
  );
}
