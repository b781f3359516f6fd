const element = (id) => document.getElementById(id);
const METHODS = {
  rationale: "The model reads only the used words.",
  occlusion: "Each word was deleted in turn. That is an estimate, which misses words that stand in for each other.",
};

function say(id, text) {
  element(id).textContent = text;
  element(id).hidden = !text;
}

function marked(text, tokens) {
  // The offsets count code points, and a JavaScript string counts halves of an emoji.
  const letters = [...text];
  const parts = [];
  let done = 0;
  for (const token of tokens.filter((each) => each.selected || each.sensitive)) {
    const mark = document.createElement("mark");
    mark.className = !token.sensitive ? "used" : token.selected ? "needed" : "dropped";
    mark.textContent = token.text;
    parts.push(letters.slice(done, token.start).join(""), mark);
    done = token.end;
  }
  return [...parts, letters.slice(done).join("")];
}

async function explain(text) {
  const headers = { "Content-Type": "application/json" };
  if (element("token")) headers.Authorization = `Bearer ${element("token").value}`;
  const body = JSON.stringify({ text, score: element("score")?.valueAsNumber });
  const response = await fetch("explain", { method: "POST", headers, body });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  say("decision", `Predicted “${answer.prediction}”, with a score of ${answer.score.toFixed(3)}`);
  element("words").replaceChildren(...marked(text, answer.tokens));
  say("method", METHODS[answer.method]);
  say("notice", [answer.notice, ...answer.warnings].filter(Boolean).join(" "));
}

document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = document.querySelector("button");
  button.disabled = element("result").hidden = true;
  say("error", "");
  try {
    await explain(element("text").value);
    element("result").hidden = false;
  } catch (error) {
    say("error", error instanceof TypeError ? "The server did not answer. Check that it is running." : error.message);
  } finally {
    button.disabled = false;
  }
});
