import * as ai from "ai";
import { obey } from "./talk.mjs";

// The state that `useChat` keeps, without React.
class State {
  status = "ready";
  messages = [];
  snapshot = (value) => structuredClone(value);
  pushMessage = (message) => this.#set([...this.messages, structuredClone(message)]);
  popMessage = () => this.#set(this.messages.slice(0, -1));
  replaceMessage = (index, message) => this.#set(this.messages.with(index, structuredClone(message)));
  #set(messages) {
    this.messages = messages;
    const last = messages.at(-1);
    if (last?.role === "assistant" && last.parts.some((part) => part.text && part.type === "text")) onText();
  }
}

let target = {};
let onText = () => {};
let requests = 0;
let calls = [];
let running;

class Chat extends ai.AbstractChat {}
const chat = new Chat({
  id: "t",
  state: new State(),
  transport: new ai.DefaultChatTransport({
    api: "",
    headers: () => (target.key ? { authorization: `Bearer ${target.key}` } : {}),
    body: () => target.body,
    fetch: (path, options) => {
      if (++requests > 10) throw new Error("The client is sending in a loop.");
      return fetch(target.url + path, options);
    },
  }),
  onToolCall: ({ toolCall }) => void calls.push(toolCall.toolName),
  sendAutomaticallyWhen: (chat) =>
    ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) || ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
});

function begin({ method, with: argument, ...rest }) {
  [target, requests, calls] = [rest, 0, []];
  running = chat[method](argument);
}

async function end() {
  await running;
  do await new Promise((resolve) => setTimeout(resolve, 10));
  while (chat.status === "submitted" || chat.status === "streaming");
  return { error: chat.error?.message ?? null, messages: chat.messages, requests, calls };
}

await obey({
  run: (options) => (begin(options), end()),
  untilText: (options) => new Promise((resolve) => ((onText = resolve), begin(options))),
  leave: () => chat.stop().then(end),
  end,
});
