package main

import (
	"github.com/spf13/cobra"

	"countersign/proxy"
)

func revokeCommand() *cobra.Command {
	var r proxy.Revocation
	cmd := &cobra.Command{
		Use:   "revoke (--token ID | --task ID | --subject SUB | --agent NAME)",
		Short: "Revoke tokens, and stop the unsent operations that they proposed",
		Long: `Revoke one token and the tokens exchanged from it, or every token issued so far to
a task, a subject or an agent. Their held and queued operations are invalidated.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stopped, err := proxy.Revoke(cmd.Context(), configFile(cmd), r)
			if err == nil {
				cmd.Printf("Revoked. Unsent operations stopped: %d.\n", stopped)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&r.Token, "token", "", "a token's `id`: its jti, or token_id in the audit log")
	flags.StringVar(&r.Task, "task", "", "a task's `id`")
	flags.StringVar(&r.Subject, "subject", "", "a user's `sub`")
	flags.StringVar(&r.Agent, "agent", "", "an agent's `name`")
	flags.StringVar(&r.Issuer, "issuer", "", "with --subject: only at this issuer")
	flags.StringVar(&r.Tenant, "tenant", "", "only in this tenant")
	cmd.MarkFlagsOneRequired("token", "task", "subject", "agent")
	cmd.MarkFlagsMutuallyExclusive("token", "task", "subject", "agent")
	return cmd
}
