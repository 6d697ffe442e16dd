// Package doctor says what xnic can do on a host, and how to mend what it cannot.
//
// Gather asks the kernel for facts and changes nothing. Judge turns facts into findings
// and asks nobody, so it is tested on the facts of cards that no test machine has.
// A new subject takes a field in Facts, and a check in hostChecks or interfaceChecks.
package doctor

import "net/netip"

// Facts describes a host, and the interfaces that were asked about.
type Facts struct {
	Host       Host
	Interfaces []Interface
}

// Host holds what is the same for every interface. Privileges and limits are those of
// this process.
type Host struct {
	Kernel       string   `json:"kernel"`
	Executable   string   `json:"executable"`
	Capabilities []string `json:"capabilities"` // of those that matter to xnic
	// LockedMemory is RLIMIT_MEMLOCK in bytes, or Unlimited.
	LockedMemory int64  `json:"locked_memory"`
	NUMANodes    int    `json:"numa_nodes"`
	CPUs         int    `json:"cpus"`
	CPUModel     string `json:"cpu_model,omitempty"`
	// ReceiveBuffer is net.core.rmem_max, or 0 if that is not known.
	ReceiveBuffer int64 `json:"rmem_max"`
	// XDPRefusal is the kernel's answer if it gives us no AF_XDP socket or XDP program.
	XDPRefusal string `json:"xdp_refusal,omitempty"`
	// Manager is nil if there is no socket where an endpoint would look for one.
	Manager *Manager `json:"manager,omitempty"`
	// DPDK is nil on a host that shows no sign of using it.
	DPDK *DPDK `json:"dpdk,omitempty"`
}

// Unlimited is the value of a limit that is not set.
const Unlimited = -1

// An Interface is one that a program could be told to use.
type Interface struct {
	Name    string         `json:"name"`
	Index   int            `json:"index"`
	Kind    string         `json:"kind"`
	Master  string         `json:"master,omitempty"` // its bond or bridge
	Up      bool           `json:"up"`
	Carrier bool           `json:"carrier"`
	MTU     int            `json:"mtu"`
	Addrs   []netip.Prefix `json:"addrs"`
	// Refusal says why AF_XDP cannot serve the first address, whatever the privileges.
	Refusal string `json:"refusal,omitempty"`
	// TriesNative is false where xnic goes straight to the generic attach mode.
	TriesNative bool `json:"tries_native"`
	// OverHardware is set if there is hardware below the interface, but no single NIC to attach to.
	OverHardware bool    `json:"over_hardware"`
	NIC          NIC     `json:"nic"`
	Network      Network `json:"network"`
}

// A NIC is what xnic attaches to: the interface itself, or the port under a VLAN, a
// bridge or a bond.
type NIC struct {
	Name          string `json:"name"`
	Kind          string `json:"kind"`
	Bond          string `json:"bond,omitempty"` // of which it is a member
	Driver        string `json:"driver"`
	DriverVersion string `json:"driver_version,omitempty"`
	Firmware      string `json:"firmware,omitempty"`
	Bus           string `json:"bus,omitempty"`
	// Model is the PCI vendor and device, as lspci -d takes them.
	Model     string   `json:"pci_id,omitempty"`
	SpeedMbit uint32   `json:"speed_mbit,omitempty"`
	Offloads  []string `json:"offloads,omitempty"` // those that are on
	MTU       int      `json:"mtu"`
	MaxMTU    int      `json:"max_mtu"` // or 0 if the driver sets none
	Channels  Channels `json:"channels"`
	// Features is nil if the kernel does not tell, as before Linux 6.3.
	Features    []Feature `json:"xdp_features"`
	Program     *Program  `json:"program,omitempty"`
	LRO         bool      `json:"lro"`
	HardwareGRO bool      `json:"hardware_gro"`
	NoGRO       bool      `json:"no_gro"`
	VFs         int       `json:"virtual_functions"`
	// IgnoresPorts is set if the card is known to pick a UDP flow's queue by addresses alone.
	IgnoresPorts bool        `json:"ignores_ports"`
	NUMANode     int         `json:"numa_node"`            // or -1
	LocalCPUs    []int       `json:"local_cpus,omitempty"` // those of that node
	Interrupts   []Interrupt `json:"interrupts,omitempty"`
	Moderation   Moderation  `json:"moderation"`
	Ring         Ring        `json:"ring"`
}

// Channels counts queues as ethtool -l does. All are zero if the driver does not tell.
type Channels struct {
	Combined    int `json:"combined"`
	Receive     int `json:"rx"`
	Send        int `json:"tx"`
	MaxCombined int `json:"max_combined"`
	MaxReceive  int `json:"max_rx"`
	MaxSend     int `json:"max_tx"`
}

func (c Channels) queues() int    { return max(1, c.Combined+c.Receive) }
func (c Channels) maxQueues() int { return max(c.queues(), c.MaxCombined, c.MaxReceive) }

// A Program is the XDP program on a NIC.
type Program struct {
	ID   uint32 `json:"id"`
	Mode string `json:"mode"`
	// Holders counts the xnic processes that share it. With none it is somebody else's.
	Holders int `json:"holders"`
	// QueuesTaken counts the queues of their endpoints, of which a process may have many.
	QueuesTaken int `json:"queues_taken"`
	// Kept says that xnic keep is among the holders.
	Kept bool `json:"kept"`
}
