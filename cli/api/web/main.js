// Asks for /status each second, or sooner after a block, and passes it to the parts of the page.

import { get } from "./common.js";
import { showStatus, showFailure } from "./status.js";
import { watchChain } from "./chain.js";
import { updateRows } from "./rows.js";

let wake;

for (;;) {
  const due = new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, 1000);
  });
  const allowed = new Promise((resolve) => setTimeout(resolve, 250));
  try {
    const status = await get("status");
    showStatus(status);
    watchChain(status, () => wake());
    updateRows(status);
  } catch (error) {
    showFailure(error);
  }
  await Promise.all([due, allowed]);
}
