// The pieces that a snapshot is made of. `browser/snapshot.rs` has the format.

/** @typedef {string | number | any[]} Piece */

export const [BREAK, OMITTED, EDGE] = [0, 1, 2];

/** Adds text or a break, merged with the one before. @param {Piece[]} out @param {string | number} piece */
export function append(out, piece) {
  const last = out[out.length - 1];
  if (typeof piece === "string" && typeof last === "string") {
    if (piece !== " " || !last.endsWith(" ")) out[out.length - 1] += piece;
  } else if (piece === BREAK && last === " ") {
    out.pop();
    append(out, BREAK);
  } else if (last !== BREAK || (piece !== BREAK && piece !== EDGE && piece !== " ")) {
    out.push(piece);
  }
}

/** @param {Piece} piece */
export const isContent = (piece) => typeof piece === "object" || (typeof piece === "string" && !!piece.trim());

/** @param {any[][]} marks Outermost first. @param {Piece[]} content @returns {Piece[]} */
export const marked = (marks, content) => marks.reduceRight((inner, mark) => [[...mark, inner]], content);

/** @param {Piece[]} pieces @returns {string} */
export function plainText(pieces) {
  /** @type {(piece: Piece) => string} */
  const read = (piece) => {
    if (!Array.isArray(piece)) return typeof piece === "string" ? piece : "";
    return piece[0] === "image" ? piece[1] : Array.isArray(piece[2]) ? plainText(piece[2]) : "";
  };
  return pieces.map(read).join("");
}
