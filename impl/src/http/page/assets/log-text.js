// Turns the bytes of one output stream into plain text. A piece may end anywhere: inside a
// character, an escape sequence or a CR LF.

/** A control sequence; a string, such as a title or a link; or a short escape. */
const ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;
/** The beginning of one of those, or of a CR LF. */
const UNFINISHED = /(?:\x1b(?:\[[0-?]*[ -/]*|[\]P^_][^\x07\x1b\n]*\x1b?|[ -/]*)|\r)$/;
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f]/g;
/** An escape that never ends must not hold output back for ever. */
const HELD_MAX = 2048;

export class StreamText {
  #decoder = new TextDecoder();
  #held = "";

  /** @param {string} base64 */
  push(base64) {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
    const text = this.#held + this.#decoder.decode(bytes, { stream: true });
    this.#held = UNFINISHED.exec(text.slice(-HELD_MAX))?.[0] ?? "";
    return plain(text.slice(0, text.length - this.#held.length));
  }

  /** Gives what is left, and begins afresh. */
  flush() {
    this.#held = "";
    return this.#decoder.decode();
  }
}

/** @param {string} text */
function plain(text) {
  return text.replace(ESCAPE, "").replace(/\r\n?/g, "\n").replace(CONTROL, "");
}
