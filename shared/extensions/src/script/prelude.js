// Runs before each script. It gives numbers that a double cannot hold a form that is exact or throws, in the activity
// and in the script's own JSON.parse and JSON.stringify. It also makes what needs a locale fail aloud.
(fits, traced) => {
  const { parse, stringify, rawJSON, isRawJSON } = JSON;
  const tag = Object.prototype.toString;

  class ExactNumber {
    #digits;
    constructor(digits) {
      this.#digits = digits;
    }
    toString() {
      return this.#digits;
    }
    toJSON() {
      return rawJSON(this.#digits);
    }
    valueOf() {
      throw new RangeError(
        `${this.#digits.slice(0, 60)} does not fit a JavaScript number: ` +
          "String(x) gives its digits, and Number(String(x)) rounds it",
      );
    }
  }

  // Reading a BigInt takes time by the square of its length.
  const wide = (digits) => (/^-?\d{1,1000}$/.test(digits) ? BigInt(digits) : new ExactNumber(digits));

  JSON.parse = (text, reviver) =>
    parse(text, function (key, value, context) {
      if (typeof value === "number" && context.source && !fits(context.source)) value = wide(context.source);
      return typeof reviver === "function" ? reviver.call(this, key, value, context) : value;
    });
  // A list of keys leaves no place for the check.
  JSON.stringify = (whole, replacer, space) =>
    stringify(whole, Array.isArray(replacer) ? replacer : finite(replacer), space);
  const finite = (replacer) =>
    function (key, value) {
      if (typeof replacer === "function") value = replacer.call(this, key, value);
      if (typeof value !== "number" || Number.isFinite(value)) return value;
      throw new RangeError(`\`${key}\` is ${value}, which JSON cannot hold`);
    };
  BigInt.prototype.toJSON = function () {
    return rawJSON(`${this}`);
  };
  // The standard one makes null of an invalid date.
  Date.prototype.toJSON = function () {
    return this.toISOString();
  };

  // The engine has no locales or time zones, and would pass over these arguments in silence.
  const noLocales = (what) => {
    throw new RangeError(`${what}: locales and time zones are not available in scripts, so format it in the producer`);
  };
  const refuseLocale = (owner, name, place = 0) => {
    const plain = owner[name];
    owner[name] = function (...given) {
      if (given.slice(place).some((one) => one !== undefined)) noLocales(name);
      return plain.apply(this, given);
    };
  };
  for (const type of [Number, Date, Array, Object.getPrototypeOf(Int8Array), Object]) {
    refuseLocale(type.prototype, "toLocaleString");
  }
  for (const name of ["toLocaleDateString", "toLocaleTimeString"]) refuseLocale(Date.prototype, name);
  for (const name of ["toLocaleUpperCase", "toLocaleLowerCase"]) refuseLocale(String.prototype, name);
  refuseLocale(String.prototype, "localeCompare", 1);

  const prelude = {
    wide,
    plain: Object.prototype,
    kindOf: (object) => (isRawJSON(object) ? "raw" : tag.call(object).slice(8, -1)),
  };
  if (traced) {
    Error.prepareStackTrace = (_, frames) =>
      (prelude.lastStack = frames
        .map((at) => `    at ${at.getFunctionName()} (${at.getFileName()}:${at.getLineNumber()}:${at.getColumnNumber()})`)
        .join("\n"));
  }
  return prelude;
};
