const MAX_NAMES = 2 ** 16;

/** Gives each name a loopback address of its own, so that a connection to that address says which name was meant. */
export class StandIns {
  private readonly addresses = new Map<string, string>();
  private readonly names = new Map<string, string>();

  addressOf(name: string): string | undefined {
    const { size } = this.addresses;
    if (!this.addresses.has(name) && size < MAX_NAMES) {
      const address = `127.77.${size >> 8}.${size & 255}`;
      this.addresses.set(name, address);
      this.names.set(address, name);
    }
    return this.addresses.get(name);
  }

  /** Any other address stands for itself. */
  hostOf(address: string): string {
    return this.names.get(address) ?? address;
  }
}
