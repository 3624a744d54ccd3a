import { conversationSpace, type Space, type Store, userSpace } from "../../protocol/plugin/store.js";
import { forEachIn, type Subject } from "./records.js";

const speakers = (conversation: string): Space => ["speakers", conversation];

/** Links a user and a conversation both ways, so that either can be forgotten by its id alone. */
export async function noteSpeaker(store: Store, user: string, conversation: string): Promise<void> {
  if (await store.get(speakers(conversation), user)) return;
  await store.put(userSpace(user), conversation, null);
  await store.put(speakers(conversation), user, null);
}

export async function forgetMemories(store: Store, { user, conversation }: Subject): Promise<void> {
  if (conversation === undefined) {
    await forEachIn(store, userSpace(user), ({ key }) => store.delete(speakers(key), user ?? ""));
    return store.clear(userSpace(user));
  }
  const users = user === undefined ? ["", ...(await store.list(speakers(conversation))).map(({ key }) => key)] : [user];
  for (const each of users) {
    await store.clear(conversationSpace({ user: each, conversation }));
    await store.delete(userSpace(each), conversation);
    await store.delete(speakers(conversation), each);
  }
}
