package launch_test

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// A speaker talks PMI by hand, as an MPI library does.
type speaker struct {
	conn       *os.File
	replies    *bufio.Reader
	name       string
	rank, size int
}

func (s *speaker) ask(field, format string, args ...any) (string, error) {
	if _, err := fmt.Fprintf(s.conn, "cmd="+format+"\n", args...); err != nil {
		return "", err
	}
	reply, err := s.replies.ReadString('\n')
	for word := range strings.FieldsSeq(reply) {
		if value, ok := strings.CutPrefix(word, field+"="); ok {
			return value, nil
		}
	}
	return "", fmt.Errorf("no %s in %q: %w", field, reply, err)
}

// exchange puts many values, and reads those of the next rank, in each of three barriers.
func (s *speaker) exchange(values int) error {
	for round := range 3 {
		for i := range values {
			if _, err := s.ask("rc", "put kvsname=%s key=%d.%d.%d value=%[2]d-%d-%d", s.name, round, s.rank, i); err != nil {
				return err
			}
		}
		if _, err := s.ask("cmd", "barrier_in"); err != nil {
			return err
		}
		for i, next := 0, (s.rank+1)%s.size; i < values; i++ {
			got, err := s.ask("value", "get kvsname=%s key=%d.%d.%d", s.name, round, next, i)
			if want := fmt.Sprintf("%d-%d-%d", round, next, i); got != want {
				return fmt.Errorf("got %q, want %q: %w", got, want, err)
			}
		}
	}
	return nil
}

// rankMain initializes PMI, and takes the steps named.
func rankMain(steps []string) (err error) {
	s := speaker{conn: os.NewFile(3, "pmi")}
	s.replies = bufio.NewReader(s.conn)
	if _, err := fmt.Sscan(os.Getenv("PMI_RANK")+" "+os.Getenv("PMI_SIZE"), &s.rank, &s.size); err != nil {
		return err
	}
	if _, err := s.ask("rc", "init pmi_version=1 pmi_subversion=1"); err != nil {
		return err
	}
	if s.name, err = s.ask("kvsname", "get_my_kvsname"); err != nil {
		return err
	}
	for _, step := range steps {
		if err := s.take(step); err != nil {
			return err
		}
	}
	return nil
}

func (s *speaker) take(step string) error {
	if values, err := strconv.Atoi(step); err == nil {
		return s.exchange(values)
	}
	if step == "mapping" {
		mapping, err := s.ask("value", "get kvsname=%s key=PMI_process_mapping", s.name)
		fmt.Println(mapping)
		return err
	}
	if step == "appnum" {
		appnum, err := s.ask("appnum", "get_appnum")
		fmt.Println(s.rank, appnum)
		return err
	}
	if step == "spawn" {
		fmt.Fprint(s.conn, "mcmd=spawn\ntotspawns=1\nspawnssofar=1\nendcmd\n") // The read below tells of a failure.
		_, err := s.replies.ReadString('\n')
		return err
	}
	_, err := s.ask("cmd", "%s", step)
	return err
}
