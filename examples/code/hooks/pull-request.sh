#!/bin/sh
# Runs in the card's worktree after each attempt, with the agent's answer on stdin.
# Commits verified work, pushes the branch, opens a pull request with GitHub's `gh`, and links it on the card.
# Running it again for the same card updates the branch and finds the same pull request.
set -eu

[ "$KANBRIDGE_OUTCOME" = "done" ] && [ "$KANBRIDGE_AGENT" = Coder ] || exit 0

# The agent could have edited the repository's git hooks, and this script has the token.
git() { command git -c core.hooksPath=/dev/null "$@"; }

git add --all
git diff --cached --quiet || git commit --quiet --message "$KANBRIDGE_CARD_TITLE"
git push --quiet origin "HEAD:refs/heads/$KANBRIDGE_BRANCH"

url=$(gh pr list --head "$KANBRIDGE_BRANCH" --state open --json url --jq '.[].url' </dev/null)
if [ -z "$url" ]; then
    set -- --head "$KANBRIDGE_BRANCH" --title "$KANBRIDGE_CARD_TITLE" --body-file -
    [ "$KANBRIDGE_BASE" = HEAD ] || set -- "$@" --base "${KANBRIDGE_BASE#origin/}"
    url=$({ cat; printf '\n\n%s\n' "$KANBRIDGE_CARD_URL"; } | gh pr create "$@")
fi
echo "Pull request: $url" >"$KANBRIDGE_NOTE_FILE"
