package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"countersign/proxy"
)

func checkCommand() *cobra.Command {
	var strict bool
	var against string
	var live liveCheck
	cmd := &cobra.Command{
		Use:   "check [DIR]",
		Short: "Find the mistakes in the configuration and the policy, and show the exposure",
		Long: `Check the config file and its policy folders. This needs no network and no secrets.
With DIR, check that folder instead. The config file is then optional.

With --live, also log in to each upstream with its real secrets. Add --resource order=1042 to
fetch that order and see its facts, or why there are none. Nothing is ever written.

To accept a warning, put "# accept: KIND" and your reason on its line or just above.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := live.parse(); err != nil {
				return err
			}
			file, dir := fileAndFolder(cmd, args)
			review, err := proxy.CheckAgainst(file, dir, against)
			if err != nil {
				return err
			}
			for _, mistake := range review.Mistakes {
				cmd.Println(mistake)
			}
			for _, warning := range review.Warnings {
				cmd.Printf("%s: warning: %s\n", warning.Pos, warning.Message)
			}
			warnings := len(review.Warnings)
			summary := func() string {
				return counted(len(review.Mistakes), "mistake") + ", " + counted(warnings, "warning") + "."
			}
			if len(review.Mistakes) > 0 {
				return errors.New(summary())
			}
			if warnings > 0 {
				cmd.Println()
			}
			printExposure(cmd, review)
			if live.wanted {
				more, err := live.run(cmd, dir)
				if warnings += more; err != nil {
					return err
				}
			}
			if strict && warnings > 0 {
				return errors.New(summary())
			}
			cmd.Println(summary())
			return nil
		},
	}
	cmd.Flags().StringVar(&against, "against", "", "also report guards that this older `folder` has and the policy drops")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	live.addFlags(cmd)
	return cmd
}

// fileAndFolder returns the config file and the policy folder for a command that takes an optional
// DIR. With DIR, the config file may be missing, unless -c names it. The file is then "".
func fileAndFolder(cmd *cobra.Command, args []string) (file, dir string) {
	if len(args) == 0 {
		return configFile(cmd), ""
	}
	if _, err := os.Stat(configFile(cmd)); errors.Is(err, fs.ErrNotExist) && !cmd.Flag("config").Changed {
		return "", args[0]
	}
	return configFile(cmd), args[0]
}

func printExposure(cmd *cobra.Command, review *proxy.Review) {
	for _, folder := range review.Folders {
		cmd.Printf("%s is version %s.\n", folder.Dir, folder.Version)
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		if len(folder.Exposure) > 0 {
			fmt.Fprint(table, "The most that a hijacked agent could move in a day, with no person involved:\n\n  TOOL\tPER SUBJECT\tPER TENANT\n")
		}
		for _, exposure := range folder.Exposure {
			name := exposure.Tool
			for _, row := range exposure.Rows {
				fmt.Fprintf(table, "  %s\t%s\t%s\n", name, row.PerSubject, row.PerTenant)
				name = ""
			}
		}
		fmt.Fprintln(table)
		_ = table.Flush() // write errors are ignored, as they are for all other output
		if len(folder.Reads) > 0 {
			cmd.Printf("These only read: %s.\n", strings.Join(folder.Reads, ", "))
		}
	}
}

// counted returns "1 mistake" or "2 mistakes".
func counted(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
