package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/pmi/launch"
)

// An exitStatus ends a command that has already printed its report.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "xnic",
		Short: "Reliable tagged messages over AF_XDP",
		Long: `xnic carries reliable, tagged messages between processes on ordinary Ethernet.
This command starts jobs, checks hosts, shares a NIC among processes, and measures.`,
		Version:       thisBuild().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		benchCommand(), doctorCommand(), keepCommand(), keygenCommand(), modelCommand(), nodeCommand(), reportCommand(),
		runCommand(), statCommand(), versionCommand(),
		internalCommand(bench.WorkerCommand, 0, benchWorker),
		internalCommand(launch.AgentCommand, 0, runAgent),
		internalCommand(lab.ShellCommand, 0, func(_ context.Context, args []string) error { return lab.Shell(args) }))
	return root
}

// internalCommand is a hidden command by which xnic starts a copy of itself.
func internalCommand(name string, minArgs int, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: name, Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(minArgs),
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

// A printer prints a report as text or as JSON, and may also save the JSON in a file.
type printer struct {
	json bool
	save string
}

func (p *printer) addFlags(f *pflag.FlagSet) {
	f.BoolVar(&p.json, "json", false, "print the results as JSON")
	f.StringVar(&p.save, "save", "", "also write the results to `FILE`, as JSON")
}

func (p *printer) print(cmd *cobra.Command, report fmt.Stringer) error {
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	encoded = append(encoded, '\n')
	if p.json {
		_, err = cmd.OutOrStdout().Write(encoded)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
	}
	if err != nil || p.save == "" {
		return err
	}
	return os.WriteFile(p.save, encoded, 0o666)
}
