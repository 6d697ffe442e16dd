package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/pmi/hosts"
)

// openLab builds the hosts of --lab, and points the job at them.
func (o *runOptions) openLab() (*lab.Lab, error) {
	if o.labHosts < 1 || o.labQueues < 1 {
		return nil, errors.New("--lab and --lab-queues must be above zero")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l, err := lab.New(lab.Config{Hosts: o.labHosts, Queues: o.labQueues})
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("--lab needs root, so run it with sudo: %w", err)
	}
	if err != nil {
		return nil, err
	}
	for _, host := range l.Hosts {
		o.Hosts = append(o.Hosts, hosts.Host{Name: host.Addr.String()})
	}
	o.RemoteShell = l.RemoteShell(self)
	return l, nil
}

func labShellCommand() *cobra.Command {
	return &cobra.Command{
		Use:                lab.ShellCommand,
		Hidden:             true,
		DisableFlagParsing: true,
		RunE:               func(_ *cobra.Command, args []string) error { return lab.Shell(args) },
	}
}
