// The sign-in page. It returns to the view that its address names.

import { post, reasonOf } from "./api.js";
import { capital } from "./text.js";

// A browser gives the login in a bookmark's address only when it is asked for a basic one. `location` hides it.
const wasSentHere = performance.getEntriesByType("navigation")[0]?.redirectCount > 0;
if (wasSentHere && new URL(document.baseURI).password) location.replace(`./?basic${location.hash}`);

const form = document.getElementById("sign-in");

form.onsubmit = async (submit) => {
  submit.preventDefault();
  try {
    await post("api/sign-in", { password: form.elements.password.value });
    location.replace(`./${location.hash}`);
  } catch (error) {
    document.getElementById("refusal").textContent = `${capital(reasonOf(error))}.`;
    form.elements.password.select();
  }
};
form.querySelector("button").disabled = false;
