// Folds a stretch of a session's log into the entries of its transcript. The stretch may begin and
// end anywhere. An entry's `version` is the sequence that last changed it.

const KEPT_OUTPUT = 8000; // of a command that is still running

export function entriesOf(records) {
  const entries = new Map();
  const prompts = new Map();
  const calls = new Map(); // open ones; a model may use an id again in a later turn
  const requests = new Map();
  const allowed = new Set(); // calls that a person has approved, and that have yet to start
  let said = "";
  for (const { sequence, timestamp, event } of records) {
    const put = (kind, fields, key = `${sequence} ${kind}`) => {
      const entry = { sequence, ...entries.get(key), ...fields, kind, key, version: sequence };
      entries.set(key, entry);
    };
    const more = (key, text) => (entries.get(key)?.text ?? "") + text;
    const endDrafts = () => ["draft text", "draft thinking"].forEach((key) => entries.delete(key));
    const putBlocks = (blocks, role) => {
      const textOf = (type) =>
        blocks
          .filter((block) => block.type === type)
          .map((block) => block.text)
          .join("\n\n");
      const images = blocks.filter((block) => block.type === "image");
      if (textOf("thinking").trim()) put("thinking", { text: textOf("thinking") });
      if (textOf("text").trim() || images.length)
        put(role, { text: (said = textOf("text")), images });
    };
    const startCall = (id, name, input) => {
      calls.set(id, `${sequence} ${id}`);
      put("tool", { name, input, allowed: allowed.delete(id) }, calls.get(id));
    };
    const finishCall = (finished) => {
      if (!calls.has(finished.call_id)) startCall(finished.call_id, finished.name, finished.input);
      put("tool", { finished }, calls.get(finished.call_id));
      calls.delete(finished.call_id);
    };

    switch (event.type) {
      case "prompt.accepted":
        prompts.set(event.run_id, { text: event.text, images: event.images });
        break;
      case "prompt.edited":
        if (event.text)
          prompts.set(event.run_id, { ...prompts.get(event.run_id), text: event.text });
        break;
      case "run.started":
        if (prompts.has(event.run_id)) put("user", prompts.get(event.run_id));
        break;
      case "prompt.joined":
        put("user", { text: event.text, images: event.images });
        break;
      case "message.added":
        putBlocks(event.message.blocks, event.message.role);
        for (const block of event.message.blocks) {
          if (block.type === "tool_use") startCall(block.id, block.name, block.input);
          if (block.type === "tool_result") finishCall(block);
        }
        break;
      case "text.streamed":
        put("assistant", { text: more("draft text", event.text) }, "draft text");
        break;
      case "reasoning.streamed":
        put("thinking", { text: more("draft thinking", event.text), open: true }, "draft thinking");
        break;
      case "model.replied":
        endDrafts();
        putBlocks(event.blocks, "assistant");
        break;
      case "turn.started":
        endDrafts();
        break;
      case "turn.failed":
        endDrafts();
        put("notice", { text: event.error });
        break;
      case "tool.started":
        startCall(event.call_id, event.name, event.input);
        break;
      case "tool.streamed":
        if (calls.has(event.call_id) && typeof event.update === "string") {
          const key = calls.get(event.call_id);
          put(
            "tool",
            { streamed: ((entries.get(key).streamed ?? "") + event.update).slice(-KEPT_OUTPUT) },
            key,
          );
        }
        break;
      case "tool.finished":
        finishCall(event);
        break;
      case "approval.requested":
        requests.set(event.approval_id, event);
        break;
      case "approval.resolved": {
        const request = requests.get(event.approval_id);
        if (!request || event.cancelled) break;
        if (request.asker) put("verdict", { ...request, ...event });
        else if (event.approved && !request.question) allowed.add(request.call_id);
        break;
      }
      case "child.started":
      case "child.ended":
        put("child", event);
        break;
      case "noticed":
        put("notice", event);
        break;
      case "context.compacted":
        put("notice", { text: "Earlier turns were compacted, to fit the model's context." });
        break;
      case "run.ended":
        endDrafts();
        put("end", { ...event, timestamp, text: event.text === said ? "" : event.text });
        break;
    }
  }
  return [...entries.values()];
}
