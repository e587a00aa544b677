// Asks for /status each second, and passes it to the parts of the page.

import { get } from "./common.js";
import { showStatus, showFailure } from "./status.js";
import { watchChain } from "./chain.js";
import { updateRows } from "./rows.js";

async function poll() {
  try {
    const status = await get("status");
    showStatus(status);
    watchChain(status);
    updateRows(status);
  } catch (error) {
    showFailure(error);
  }
  setTimeout(poll, 1000);
}

poll();
