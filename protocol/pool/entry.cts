// What piscina loads in every thread. It would `require` an ES module, and Node 20 aborts the whole process if a
// thread is terminated in the middle of that.
export = async ([module, name, task]: [string, string, unknown]): Promise<unknown> =>
  (await import(module))[name](task);
