// Says when its process began, so that the benchmark can refuse an answer from one that was running already.
export default (value) => ({ value, bornAt: performance.timeOrigin });
