package watch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/internal/webhook"
)

// maxNames keeps a digest within the 16,383 characters that Mattermost takes.
const maxNames = 80

// message returns one post for notices, which are in order. It has each subject's
// latest notice, and one line for those of the same kind and reason.
func message(notices []notice) string {
	latest := map[string]int{}
	for i, n := range notices {
		latest[n.Subject] = i
	}
	var groups [][]notice
	for i, n := range notices {
		if latest[n.Subject] != i {
			continue
		}
		at := slices.IndexFunc(groups, func(g []notice) bool { return n.Name != "" && g[0].Kind == n.Kind && g[0].Reason == n.Reason })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], n)
	}
	lines := make([]string, len(groups))
	for i, group := range groups {
		lines[i] = line(group, max(1, maxNames*len(group)/len(latest)))
	}
	return strings.Join(lines, "\n")
}

// line words notices of one kind and reason, and names at most shown of them.
func line(group []notice, shown int) string {
	first := group[0]
	if len(group) == 1 {
		return first.Kind.sentence(webhook.Code(first.Name), webhook.Escape(first.Text))
	}
	var names []string
	for _, n := range group {
		names = append(names, n.Name)
	}
	what := phrases[first.Kind].several
	if first.Reason != "" {
		what += " (reason: " + webhook.Escape(first.Reason) + ")"
	}
	return fmt.Sprintf("%d %s: %s.", len(group), what, printable.List(names, shown, webhook.Code))
}
