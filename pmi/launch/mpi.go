package launch

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	providerFile   = "libxnic-fi.so"
	keySize        = 32
	jobKeyVariable = "XNIC_JOB_KEY"

	// towardHosts is how many hosts a rank is told of. It needs one that is not its own.
	towardHosts = 4
)

// configureMPI gives the job what makes MPICH run over xnic's libfabric provider. Settings
// that the job has stay, except that the key is never that of an outer job.
func (j *job) configureMPI(sites []site, self string) error {
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // documented never to fail
	severalNames := slices.ContainsFunc(sites, func(s site) bool { return s.Host.Name != sites[0].Host.Name })
	anyRemote := slices.ContainsFunc(sites, func(s site) bool { return !s.Here })
	for i := range j.Programs {
		p := &j.Programs[i]
		path, err := j.providerPath(p, filepath.Dir(self))
		if err != nil {
			return err
		}
		p.Env = append(p.Env, "FI_PROVIDER_PATH="+path, jobKeyVariable+"="+hex.EncodeToString(key))
		j.setDefault(p, "FI_PROVIDER", "xnic")
		j.setDefault(p, "MPIR_CVAR_CH4_NETMOD", "ofi")
		j.setDefault(p, "IPATH_NO_BACKTRACE", "1") // or PSM, which libfabric links, takes the program's signals
		if severalNames && anyRemote {
			j.setDefault(p, "FI_XNIC_TOWARD", strings.Join(routableNames(sites), ","))
		} else {
			j.setDefault(p, "XNIC_IFACE", "lo")
		}
	}
	j.CheckProvider = !j.warnOfOtherProviders()
	return nil
}

// providerChoices are the variables by which MPICH picks its transport, with the values for xnic.
var providerChoices = []struct{ name, xnic string }{
	{"MPIR_CVAR_CH4_NETMOD", "ofi"},
	{"FI_PROVIDER", "xnic"},
}

// warnOfOtherProviders names each setting that leads away from xnic, and reports whether
// there is one. A site's modules often set them without the user's knowing.
func (j *job) warnOfOtherProviders() (found bool) {
	for i := range j.Programs {
		for _, choice := range providerChoices {
			value := j.getenv(&j.Programs[i], choice.name)
			if value == "" || strings.EqualFold(value, choice.xnic) {
				continue
			}
			found = true
			verb := "sends"
			if strings.ContainsAny(value, ",^") { // libfabric picks from a list, or from all but a list.
				verb = "can send"
			}
			j.warnf("%s=%s %s the job over another provider than xnic, in spite of --mpi: unset it", choice.name, value, verb)
		}
	}
	return found
}

// routableNames returns the names of the first few hosts. It leaves out loopback, whose
// route says nothing of the job's network.
func routableNames(sites []site) (names []string) {
	for _, s := range sites {
		if len(names) < towardHosts && !s.loopback && !slices.Contains(names, s.Host.Name) {
			names = append(names, s.Host.Name)
		}
	}
	return names
}

func (j *job) setDefault(p *program, name, value string) {
	if j.getenv(p, name) == "" {
		p.Env = append(p.Env, name+"="+value)
	}
}

// providerPath returns the job's FI_PROVIDER_PATH, with the provider's folder added if
// that is missing.
func (j *job) providerPath(p *program, programs string) (string, error) {
	given := j.getenv(p, "FI_PROVIDER_PATH")
	dirs := filepath.SplitList(given)
	for _, dir := range dirs {
		dir = strings.TrimLeft(dir, "@+") // marks by which libfabric orders providers
		if holdsProvider(p.resolve(dir)) {
			return given, nil
		}
	}
	for _, dir := range providerFolders(programs) {
		if holdsProvider(dir) {
			return strings.Join(append(dirs, dir), ":"), nil
		}
	}
	return "", fmt.Errorf("%s is not in FI_PROVIDER_PATH, in %s or in %s: install the package libfabric-xnic, "+
		`or build it with "make ofi" and name its folder in FI_PROVIDER_PATH`,
		providerFile, programs, filepath.Join(programs, "../lib/libfabric"))
}

// providerFolders lists where a build or a package puts the provider, given where it
// has put this program.
func providerFolders(programs string) []string {
	prefix := filepath.Dir(programs)
	dirs := []string{programs, filepath.Join(prefix, "lib/libfabric"), filepath.Join(prefix, "lib64/libfabric")}
	multiarch, _ := fs.Glob(os.DirFS(prefix), "lib/*-linux-gnu/libfabric") // the pattern is valid
	for _, dir := range multiarch {
		dirs = append(dirs, filepath.Join(prefix, dir))
	}
	return dirs
}

func holdsProvider(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, providerFile))
	return err == nil
}
