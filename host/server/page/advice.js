// The host words its advice for the command line. Here it is put in terms of the page's controls.

/** @type {[RegExp, string][]} */
const WORDINGS = [
  [/To run it anyway:\n.*/, "Choose a pattern for it."],
  [/ ?To give it:\n.*/, ""],
  [/To grant them:\n.*/, "Grant them under Plugins."],
  [/Run it at a terminal(, or submit it)?\./, "Retry it here, and you will be asked."],
  [/Pass an existing folder to --dir/, "Give a folder that exists"],
  [/Start `serve` with another --root/, "Give a folder inside one of them"],
  [/`hermes-host history` lists them/, "Look for it under Runs"],
  [/Pass --param (\S+)=VALUE/, "Fill in $1"],
  [/Leave out --param (\S+)/, "Leave out $1"],
  [/Say what to do, such as: hermes-host run .*/, "Say what to do"],
  [/Raise it with --cost-cap/, "Retry it with a higher cost cap"],
  [/pass --cost-cap ([\d.]+)/, "set a cost cap of $$$1"],
  [/(pass|with) another --model/, "with another model"],
  [/--model needs a name/, "The model needs a name"],
  [/--verify is empty/, "The check is empty"],
  [/Name another with --pattern/, "Choose another pattern"],
  [/(; --worktree avoids that|, or use --worktree)/, ". A worktree avoids that"],
  [/ ?--sandbox keeps it to its folder/, ""],
  [/pass --no-sandbox, or set/, "set"],
  [/pass --in-place/, "untick the worktree"],
  [/Grant it with --sandbox/, "Grant it in the sandbox"],
  [/(, with --name|Pass --name with a new name)/, ". Fill in a name"],
  [/(Check|to|with|and) --(path|ref)\b/, "$1 the $2 field"],
  [/Use `plugin install` with/, "Install"],
  [/ ?`diff --attempt \d+` shows it\./, ""],
  [/\. `show \S+` gives its warnings/, ""],
  [/`diff` (still )?gives (.*)/, "The patch can still be downloaded"],
  [/`land [^`]*` does it/, "Land does it"],
  [/`undo` it again to bring/, "Redo brings"],
  [/`undo` puts/, "Undo puts"],
  [/`retry` starts/, "Retry starts"],
];

/** Only for what the host itself has written. @param {string} text */
export const inPageWords = (text) =>
  WORDINGS.reduce((result, [old, now]) => result.replace(old, now), text);
