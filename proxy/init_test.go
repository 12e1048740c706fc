package proxy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEveryPackPassesCheckAndTestAtOnce(t *testing.T) {
	for _, pack := range Packs() {
		t.Run(pack, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if err := Init(pack, dir); err != nil {
				t.Fatal(err)
			}
			// Check the pack once with its config file, and once as a folder alone.
			for file, folder := range map[string]string{filepath.Join(dir, configFile): "", "": filepath.Join(dir, "policy")} {
				if review, err := Check(file, folder); err != nil || review.Mistakes != nil || len(review.Folders) != 1 {
					t.Fatal(review, err)
				}
			}
			report, err := Test(t.Context(), filepath.Join(dir, configFile), "", nil)
			if err != nil || len(report.Rego) == 0 {
				t.Fatal(report, err)
			}
			for _, result := range slices.Concat(report.Rego, report.Scenarios) {
				if result.Failures != nil {
					t.Error(result)
				}
			}
		})
	}
}

func TestInitNeverOverwrites(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "policy"), 0o755); err != nil {
		t.Fatal(err)
	}
	err := Init("stripe", dir)
	if entries, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "never overwrites") || len(entries) != 1 {
		t.Errorf("got %v, and the folder has %v", err, entries)
	}
	if err := Init("strpe", dir); err == nil || !strings.Contains(err.Error(), `did you mean "stripe"?`) {
		t.Error(err)
	}
}

func TestExplainAScenarioOfAFolderAlone(t *testing.T) {
	all, err := ExplainScenario(t.Context(), "", "../policies/demo", "an approval does not outlive a dispute")
	if err != nil || len(all) != 2 || all[1].Verdict != "deny (order_disputed)" {
		t.Fatal(all, err)
	}
	if before, after := all[0].Rules[1], all[1].Rules[1]; before.Gave != nil || !slices.Equal(after.Gave, []string{`"order_disputed"`}) {
		t.Errorf("the denial was %+v, and then %+v", before, after)
	}
}
