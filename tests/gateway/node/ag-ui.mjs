import { HttpAgent } from "@ag-ui/client";
import { obey, warnings } from "./talk.mjs";

const agent = new HttpAgent({ url: "", threadId: "t" });
let events = [];
let running;
let onText = () => {};

function begin({ url, key, add = [], state, ...parameters }) {
  Object.assign(agent, { url, headers: key ? { authorization: `Bearer ${key}` } : {} });
  agent.addMessages(add);
  if (state) agent.setState(state);
  events = [];
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === "TEXT_MESSAGE_CONTENT") onText();
  };
  running = agent.runAgent(parameters, { onEvent }).then(
    () => null,
    (error) => {
      warnings.length = 0; // The client logs what it throws.
      return error.message;
    },
  );
}

const end = async () => ({ error: await running, events, messages: agent.messages, state: agent.state });

await obey({
  run: (options) => (begin(options), end()),
  untilText: (options) => new Promise((resolve) => ((onText = resolve), begin(options))),
  leave: () => (agent.abortRun(), end()),
  end,
});
