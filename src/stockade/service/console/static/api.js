// Calls to the server. Paths are relative, so that the console also works under a proxy's prefix.
import { askForKey, currentKey } from "./key.js";

export const urlOf = (path) => new URL(path, document.baseURI).href;

export async function get(path, { mayAsk = true } = {}) {
  for (;;) {
    const key = currentKey();
    const response = await fetch(path, { headers: key ? { Authorization: `Bearer ${key}` } : {} }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.ok) return response;
    const { detail = `The server answered ${response.status}.` } = await response.json().catch(() => ({}));
    if (!(response.status === 401 && mayAsk && (await askForKey(key ? detail : "")))) throw new Error(detail);
  }
}

export const getJson = async (path) => (await get(path)).json();

/** Starts a run. The last message that `hear` gets is always a "result" or an "error". */
export function stream(request, hear) {
  const socket = new WebSocket(urlOf("api/v1/stream").replace(/^http/, "ws"));
  const send = (message) => socket.send(JSON.stringify(message));
  const end = (message) => {
    socket.onmessage = socket.onclose = null;
    socket.close();
    hear(message);
  };
  socket.onopen = () => send({ type: "start", request, key: currentKey() });
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    (["result", "error"].includes(message.type) ? end : hear)(message);
  };
  socket.onclose = () => end({ type: "error", label: "DISCONNECTED", detail: "The connection to the server was lost." });
  return { send, cancel: () => end({ type: "error", label: "CANCELLED", detail: "You stopped the run." }) };
}
