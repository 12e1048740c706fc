package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/proxy"
)

func demoCommand() *cobra.Command {
	var options proxy.DemoOptions
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a gateway in front of a small shop, with no set-up",
		Long: `Run a gateway, a small shop and a login server on 127.0.0.1, and print commands
to paste. Their files are temporary, and the login asks for no password.

With --tour, play a scripted story instead, and exit with 1 if a step does not
go as expected.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Tour && !cmd.Flags().Changed("port") {
				options.Port = 0
			}
			options.Color = term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == ""
			options.Log = newLog(slog.LevelError)
			return proxy.Demo(cmd.Context(), cmd.OutOrStdout(), options)
		},
	}
	cmd.Flags().BoolVar(&options.Tour, "tour", false, "play the story on free ports, and exit")
	cmd.Flags().IntVar(&options.Port, "port", 8080, "the first of five `port`s in a row; 0 for any free ones")
	return cmd
}
