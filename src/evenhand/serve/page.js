const element = (id) => document.getElementById(id);
const form = document.querySelector("form");

function say(id, text) {
  element(id).textContent = text;
  element(id).hidden = !text;
}

function kindOf(word, answer) {
  if (answer.method === "rationale") {
    return !word.sensitive ? "used" : word.selected ? "needed" : "dropped";
  }
  // A weight above zero supports the decision, and the marks are for and against flagging.
  const side = word.weight > 0 === (answer.flagged ?? true) ? "for" : "against";
  return [word.selected && side, word.sensitive && "identity"].filter(Boolean).join(" ");
}

function marked(text, answer) {
  // The offsets count code points, and a JavaScript string counts halves of an emoji.
  const letters = [...text];
  const parts = [];
  let done = 0;
  for (const word of answer.words) {
    const mark = document.createElement("mark");
    mark.className = kindOf(word, answer);
    mark.textContent = word.text;
    parts.push(letters.slice(done, word.start).join(""), mark);
    done = word.end;
  }
  return [...parts, letters.slice(done).join("")];
}

function show(text, answer) {
  const label = answer.flagged ? "Flagged" : "Not flagged";
  say("decision", answer.flagged === null ? `Predicted “${answer.prediction}”` : label);
  say("summary", answer.summary);
  element("words").replaceChildren(...marked(text, answer));
  for (const entry of element("key").children) {
    entry.hidden = !element("words").querySelector(`.${entry.firstChild.className}`);
  }
  for (const note of document.querySelectorAll("[data-method]")) {
    note.hidden = note.dataset.method !== answer.method;
  }
  say("notice", [answer.notice, ...answer.warnings].filter(Boolean).join(" "));
  element("result").hidden = false;
}

async function explain(text) {
  const headers = { "Content-Type": "application/json" };
  if (element("token")) headers.Authorization = `Bearer ${element("token").value}`;
  const body = JSON.stringify({ text, score: element("score")?.valueAsNumber });
  const response = await fetch("explain", { method: "POST", headers, body }).catch(() => {
    throw new Error("The server did not answer. Check that it is running.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  show(text, answer);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  // The button stays enabled, or it would lose the keyboard's focus.
  if (form.ariaBusy === "true") return;
  form.ariaBusy = element("result").hidden = true;
  say("error", "");
  await explain(element("text").value).catch((error) => say("error", error.message));
  form.ariaBusy = false;
});
