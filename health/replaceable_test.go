package health_test

import (
	"testing"

	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// failing returns rules with one check, which always fails.
func failing(name, reason string) health.Rules {
	examine := func(e *health.Exam) { e.Fail(health.Condition{Reason: reason}) }
	return health.Rules{Checks: []health.Check{siteCheck{name, examine}}}
}

func TestSiteCheckReplacesANewerBuiltInOne(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.set(0, func(c *card) { c.InfoROMCorrupt = yes })
		n.want(0, "degraded inspect_hardware corrupt")

		rules := failing("inforom", "old_image")
		Check(n.monitor.SetRules(rules))
		n.set(0, func(*card) {})
		n.want(0, "degraded inspect_hardware old_image")
		Equal(t, "checks", len(n.monitor.Checks()), len(health.BuiltInChecks()))

		Check(n.monitor.SetRules(health.Rules{}))
		n.set(0, func(*card) {})
		n.want(0, "degraded inspect_hardware corrupt")

		rules.Checks = append(rules.Checks, rules.Checks...)
		ErrorContains(t, "error for two of the site's checks with one name", rules.Validate(), `"inforom"`)
	})
}

func TestFindingOfAReplacementAcrossRestarts(t *testing.T) {
	story(t, "H100", func(n *node) {
		n.options = []health.Option{health.WithRules(failing("license", "license"))}
		n.start()
		n.want(0, "degraded inspect_hardware license")

		cannotSee := siteCheck{"license", func(*health.Exam) {}}
		n.options = []health.Option{health.WithRules(health.Rules{Checks: []health.Check{cannotSee}})}
		n.restart()
		n.want(0, "degraded inspect_hardware license")

		n.options = nil
		n.restart()
		n.want(0, healthy)
	})
}
