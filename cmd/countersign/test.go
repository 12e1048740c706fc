package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/proxy"
)

func testCommand() *cobra.Command {
	var run string
	var verbose bool
	var minCoverage int
	cmd := &cobra.Command{
		Use:   "test [DIR]",
		Short: "Run the policy folder's Rego tests and scenarios",
		Long: `Run the Rego tests (*_test.rego) and the scenarios (*_test.yaml) of the policy
folder, or of DIR. A scenario goes through the real gate, with canned replies in
place of the upstream, so no network and no secret is needed.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			only, err := regexp.Compile(run)
			if err != nil {
				return fmt.Errorf("--run: %w", err)
			}
			file, dir := fileAndFolder(cmd, args)
			report, err := proxy.Test(cmd.Context(), file, dir, only)
			if err != nil {
				return err
			}
			if len(report.Rego)+len(report.Scenarios) == 0 {
				return errors.New("no test ran: tests are in files named *_test.rego and *_test.yaml, and --run filters them by test name")
			}
			tally := printResults(cmd, report, verbose)
			covered := printCoverage(cmd, report, run == "")
			summary := fmt.Sprintf("%s and %s: %d passed, %d failed, %d skipped. They cover %d%% of the rules' lines.",
				counted(len(report.Rego), "Rego test"), counted(len(report.Scenarios), "scenario"),
				tally["PASS"], tally["FAIL"], tally["SKIP"], covered)
			switch {
			case tally["FAIL"] > 0:
				return errors.New(summary)
			case covered < minCoverage:
				return fmt.Errorf("%s\nThat is below --min-coverage %d", summary, minCoverage)
			}
			cmd.Println(summary)
			return nil
		},
	}
	cmd.Flags().StringVar(&run, "run", "", "only the tests whose names match this `regexp`")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list the tests that pass too")
	cmd.Flags().IntVar(&minCoverage, "min-coverage", 0, "fail if less than this `percent` of the rules' lines is covered")
	return cmd
}

// printResults prints the results, and returns the number of tests for PASS, FAIL and SKIP.
func printResults(cmd *cobra.Command, report *proxy.TestReport, verbose bool) map[string]int {
	tally := map[string]int{}
	for _, result := range slices.Concat(report.Rego, report.Scenarios) {
		end := "PASS"
		if result.Skipped {
			end = "SKIP"
		} else if len(result.Failures) > 0 {
			end = "FAIL"
		}
		if tally[end]++; end == "PASS" && !verbose {
			continue
		}
		cmd.Printf("%s  %s  %s\n", end, result.Pos, result.Name)
		for _, line := range slices.AppendSeq(result.Failures, strings.Lines(result.Output)) {
			cmd.Println("     ", strings.TrimSuffix(line, "\n"))
		}
	}
	return tally
}

// printCoverage prints the lines that no test reached, if listMissed is set. It returns the
// coverage in percent, rounded down so that 100 means every line.
func printCoverage(cmd *cobra.Command, report *proxy.TestReport, listMissed bool) int {
	covered, all := 0, 0
	for _, file := range report.Coverage {
		covered, all = covered+file.Covered, all+file.Covered+len(file.Missed)
		if listMissed && len(file.Missed) > 0 {
			cmd.Printf("Not covered: %s:%s\n", file.File, strings.ReplaceAll(strings.Trim(fmt.Sprint(file.Missed), "[]"), " ", ","))
		}
	}
	if all == 0 {
		return 100
	}
	return 100 * covered / all
}
