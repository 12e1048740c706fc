package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"countersign/proxy"
)

func pauseCommand() *cobra.Command {
	cmd := switchCommand("pause", proxy.Pause)
	cmd.Short = "Stop new writes (proposals), their sending, or both"
	cmd.Long = `Pause on every replica. With "proposals", new writes are refused with 503.
With "sending", they are accepted and wait. With neither, both are paused.
Reads and lookups continue.`
	cmd.Example = "  countersign pause sending --tenant acme --tool create_refund"
	return cmd
}

func resumeCommand() *cobra.Command {
	cmd := switchCommand("resume", proxy.Resume)
	cmd.Short = "Lift the pause that was made with the same arguments"
	return cmd
}

func switchCommand(name string, set func(context.Context, string, ...proxy.Switch) ([]proxy.Switch, error)) *cobra.Command {
	var tenant, tool string
	both := []string{"proposals", "sending"}
	cmd := &cobra.Command{
		Use:       name + " [proposals|sending]",
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: both,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				args = both
			}
			var switches []proxy.Switch
			for _, what := range args {
				switches = append(switches, proxy.Switch{What: what, Tenant: tenant, Tool: tool})
			}
			off, err := set(cmd.Context(), configFile(cmd), switches...)
			if err == nil && len(off) == 0 {
				cmd.Println("Nothing is paused.")
			}
			for _, s := range off {
				cmd.Printf("Paused: %s, for %s and %s.\n", s.What, cmp.Or(s.Tenant, "every tenant"), cmp.Or(s.Tool, "every tool"))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&tenant, "tenant", "", "only this tenant")
	cmd.Flags().StringVar(&tool, "tool", "", "only this tool")
	return cmd
}
