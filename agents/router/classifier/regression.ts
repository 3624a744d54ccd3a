/** The kernel is exp(-SHARPNESS × distance), where unrelated texts are a distance of 1 apart. */
const SHARPNESS = 2;
const RIDGE = 0.15;

/**
 * Kernel ridge regression: the weights with which `examples` add up to a message, given its cosine with each. Examples
 * that say the same share one weight, and one that is near only by what a nearer one has too gets none.
 */
export function regress(examples: Float32Array[], cosines: number[], baseline: number): Float64Array {
  const kernel = (cosine: number) => Math.exp((SHARPNESS * (cosine - 1)) / (1 - baseline));
  const matrix = examples.map((example, i) => {
    const row = new Float64Array(i + 1);
    dotEach(examples, i, example, row);
    for (let j = 0; j < i; j++) row[j] = kernel(row[j] as number);
    row[i] = 1 + RIDGE;
    return row;
  });
  return solve(matrix, Float64Array.from(cosines, kernel));
}

/** Writes the products of `vector` with the first `count` rows. Four rows at a time take half as long. */
export function dotEach(rows: Float32Array[], count: number, vector: Float32Array, products: Float64Array): void {
  for (let row = 0; row < count; row += 4) {
    const a = rows[row] as Float32Array;
    const b = rows[row + 1] ?? a;
    const c = rows[row + 2] ?? a;
    const d = rows[row + 3] ?? a;
    let [sumA, sumB, sumC, sumD] = [0, 0, 0, 0];
    for (let i = 0; i < vector.length; i++) {
      const x = vector[i] as number;
      sumA += (a[i] as number) * x;
      sumB += (b[i] as number) * x;
      sumC += (c[i] as number) * x;
      sumD += (d[i] as number) * x;
    }
    products[row] = sumA;
    if (row + 1 < count) products[row + 1] = sumB;
    if (row + 2 < count) products[row + 2] = sumC;
    if (row + 3 < count) products[row + 3] = sumD;
  }
}

/** Solves a positive definite system, given by its lower triangle, by Cholesky's method. It overwrites both. */
function solve(matrix: Float64Array[], values: Float64Array): Float64Array {
  for (const [i, row] of matrix.entries()) {
    for (let j = 0; j <= i; j++) {
      const other = matrix[j] as Float64Array;
      let rest = row[j] as number;
      for (let k = 0; k < j; k++) rest -= (row[k] as number) * (other[k] as number);
      row[j] = i === j ? Math.sqrt(Math.max(rest, RIDGE)) : rest / (other[j] as number);
    }
    for (let k = 0; k < i; k++) (values[i] as number) -= (row[k] as number) * (values[k] as number);
    (values[i] as number) /= row[i] as number;
  }
  for (let i = matrix.length - 1; i >= 0; i--) {
    const row = matrix[i] as Float64Array;
    (values[i] as number) /= row[i] as number;
    for (let k = 0; k < i; k++) (values[k] as number) -= (row[k] as number) * (values[i] as number);
  }
  return values;
}
