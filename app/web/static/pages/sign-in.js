import { key } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";
import { go, refresh } from "../lib/navigation.js";
import { card, message, note, notice } from "../lib/widgets.js";

/** `problem` is the refusal that led here. The page that was refused follows. */
export async function signInPage(problem) {
  const secret = el.input({
    type: "password",
    required: true,
    autofocus: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "current-password",
  });
  function signIn() {
    key.set(secret.value.trim());
    if (location.hash === "#/sign-in") go("");
    else refresh();
  }
  return el.div(
    { class: "narrow" },
    card(
      null,
      el.h1("Sign in"),
      problem?.code === "key_invalid" && notice("bad", "That key was refused", message(problem.message)),
      form(
        signIn,
        field("Key", secret, "It is kept until you close this tab."),
        el.button({ class: "primary" }, "Sign in"),
      ),
      note("To make one, run this on the server:"),
      el.pre("kitecast keys create NAME --scope admin"),
    ),
  );
}
