package main

import (
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"countersign/proxy"
)

func replayCommand() *cobra.Command {
	var q proxy.ReplayQuery
	var last time.Duration
	cmd := &cobra.Command{
		Use:   "replay DIR",
		Short: "Decide recorded calls again under a proposed folder, and show what would change",
		Long: `Evaluate each recorded call twice, with the input from its audit record: under the
rules that decided it, and under those in DIR. Nothing is changed and no upstream
is called.
Budgets and balances are not replayed.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			q.Since = time.Now().Add(-last)
			summary, err := proxy.Replay(cmd.Context(), configFile(cmd), args[0], q)
			if err == nil {
				printReplay(cmd, summary)
			}
			return err
		},
	}
	cmd.Flags().DurationVar(&last, "last", 7*24*time.Hour, "how far back to go")
	cmd.Flags().StringVar(&q.Tenant, "tenant", "", "only this tenant")
	cmd.Flags().StringVar(&q.Tool, "tool", "", "only this tool")
	return cmd
}

func printReplay(cmd *cobra.Command, s *proxy.ReplaySummary) {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	changed, unjudged := 0, 0
	for i, g := range s.Changed {
		if changed += g.Calls; i == 0 {
			fmt.Fprintln(table, "TOOL\tCALLS\tWAS\tWOULD BE\tEXAMPLE")
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", g.Tool, g.Calls, g.Was, g.Now, g.Example)
	}
	if changed > 0 {
		fmt.Fprintln(table)
	}
	for i, g := range s.Unjudged {
		if unjudged += g.Calls; i == 0 {
			fmt.Fprintln(table, "TOOL\tCALLS\tNOT JUDGED, BECAUSE\tEXAMPLE")
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", g.Tool, g.Calls, g.Why, g.Example)
	}
	if unjudged > 0 {
		fmt.Fprintln(table)
	}
	_ = table.Flush() // write errors are ignored, as they are for all other output
	cmd.Printf("Under version %s, of %s: %d would change, %d would not, %d could not be judged, and %d never reached the rules.\n",
		s.Version, counted(changed+s.Same+unjudged+s.Early, "decision"), changed, s.Same, unjudged, s.Early)
	if s.BudgetsDiffer {
		cmd.Println("The budgets differ too. They are not replayed; `countersign check` shows what they allow.")
	}
}
