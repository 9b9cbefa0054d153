// Package prometheus reports what a stack of Weir's resources holds, layer by
// layer and tenant by tenant, as Prometheus metrics.
//
// The figures are read at each scrape, so allocating costs nothing extra. The
// package registers nothing and serves nothing by itself.
package prometheus

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/device"
	"github.com/weir/weir/mr"
	"github.com/weir/weir/mr/adapt"
)

// Options configures a collector.
type Options struct {
	// Name is the label "stack", which tells apart stacks of one device and kind
	// of memory in one registry. The default is "default".
	Name string
	// Budget, if set, has each of its tenants reported, for as long as it is open.
	// Otherwise only a tenant that is a layer of the stack is.
	Budget *adapt.Budget
}

// NewCollector returns a collector for r and all that it stands on. It borrows
// r, and may still be scraped after r is closed. Every metric has the labels
// stack, device and memory.
//
//   - weir_layer_* has the mr.Stats of each mr.Reporter. Its label depth counts
//     those from 0, the outermost. A layer holds what those above it have
//     reserved, so do not sum over depths.
//   - weir_tenant_* has the adapt.Usage and adapt.Contention of each tenant.
//   - weir_allocations_total, weir_allocated_bytes_total and weir_peak_live_bytes
//     come from the outermost adapt.Stats, if there is one.
//   - weir_device_up is 1 until the device is lost or closed, and
//     weir_device_held_bytes is what all the stacks on it hold.
//
// A name that is not UTF-8, which Prometheus refuses, is written as a quoted Go string.
func NewCollector(r mr.Resource, o Options) (prometheus.Collector, error) {
	if _, given := mr.As[mr.Resource](r); !given {
		return nil, fmt.Errorf("prometheus: %w: no resource was given", device.ErrInvalid)
	}
	space := r.Space()
	if err := space.Device.Err(); err != nil {
		return nil, err
	}
	c := &collector{device: space.Device, layers: layersOf(r), budget: o.Budget}
	c.counter, _ = mr.As[*adapt.Stats](r)
	c.tenant, _ = mr.As[*adapt.Tenant](r)
	labels := prometheus.Labels{
		"stack": label(cmp.Or(o.Name, "default")), "device": space.Device.String(), "memory": space.Kind.String(),
	}
	for i, m := range metrics {
		c.descs[i] = prometheus.NewDesc("weir_"+m.name, m.help, m.labels, labels)
	}
	return c, nil
}

type collector struct {
	device *device.Device
	layers []layer
	descs  [len(metrics)]*prometheus.Desc

	// Any of these may be nil.
	counter *adapt.Stats
	budget  *adapt.Budget
	tenant  *adapt.Tenant
}

func (c *collector) tenants() ([]adapt.Usage, []adapt.Contention) {
	if c.budget == nil && c.tenant != nil {
		return []adapt.Usage{c.tenant.Usage()}, []adapt.Contention{c.tenant.Contention()}
	}
	return c.budget.Usage(), c.budget.Contention()
}

const (
	up = iota
	held
	liveBlocks
	liveBytes
	reserved
	peakReserved
	largestFree
	allocations
	allocated
	peakLive
	tenantLive
	tenantCharged
	tenantLimit
	tenantRefusals
	tenantWaiting
	tenantWaits
	tenantWaited
)

var byLayer, byTenant = []string{"depth", "layer"}, []string{"tenant"}

var metrics = [...]struct {
	name   string
	labels []string
	help   string
}{
	up:             {"device_up", nil, "1 while the device is open and no call has found it lost."},
	held:           {"device_held_bytes", nil, "Memory of every kind that all the stacks on the device hold."},
	liveBlocks:     {"layer_live_blocks", byLayer, "Blocks that the layer has handed out."},
	liveBytes:      {"layer_live_bytes", byLayer, "Bytes that the layer has handed out, as requested."},
	reserved:       {"layer_reserved_bytes", byLayer, "Bytes that the layer holds from upstream, live or not."},
	peakReserved:   {"layer_peak_reserved_bytes", byLayer, "The most bytes that the layer has held from upstream."},
	largestFree:    {"layer_largest_free_bytes", byLayer, "The largest request that the layer can meet with nothing from upstream."},
	allocations:    {"allocations_total", nil, "Blocks ever allocated through the stats layer."},
	allocated:      {"allocated_bytes_total", nil, "Bytes ever allocated through the stats layer, as requested."},
	peakLive:       {"peak_live_bytes", nil, "The most bytes that were live at once in the stats layer."},
	tenantLive:     {"tenant_live_bytes", byTenant, "Bytes in the tenant's blocks, those of its reservations included."},
	tenantCharged:  {"tenant_charged_bytes", byTenant, "Bytes that count against the tenant's limit: its own blocks, and its reservations in full."},
	tenantLimit:    {"tenant_limit_bytes", byTenant, "The most bytes that the tenant may be charged."},
	tenantRefusals: {"tenant_refusals_total", byTenant, "Requests that the budget, the tenant's limit or a reservation refused."},
	tenantWaiting:  {"tenant_waiting_reservations", byTenant, "Calls of Reserve and Extend that are queued now."},
	tenantWaits:    {"tenant_waits_total", byTenant, "Calls of Reserve and Extend that were queued, and no longer are."},
	tenantWaited:   {"tenant_wait_seconds_total", byTenant, "The time that those calls spent queued."},
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	sendFloat := func(metric int, value float64, labels ...string) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(metrics[metric].name, "_total") {
			kind = prometheus.CounterValue
		}
		m, err := prometheus.NewConstMetric(c.descs[metric], kind, value, labels...)
		if err != nil {
			m = prometheus.NewInvalidMetric(c.descs[metric], err)
		}
		out <- m
	}
	send := func(metric, value int, labels ...string) { sendFloat(metric, float64(value), labels...) }
	if c.device.Err() == nil {
		send(up, 1)
	} else {
		send(up, 0)
	}
	send(held, c.device.Stats().Bytes)
	for i, l := range c.layers {
		st, depth := l.Stats(), strconv.Itoa(i)
		send(liveBlocks, st.LiveBlocks, depth, l.name)
		send(liveBytes, st.LiveBytes, depth, l.name)
		send(reserved, st.ReservedBytes, depth, l.name)
		send(peakReserved, st.PeakReservedBytes, depth, l.name)
		send(largestFree, st.LargestFree, depth, l.name)
	}
	if c.counter != nil {
		n := c.counter.Counts()
		send(allocations, n.Blocks.Total)
		send(allocated, n.Bytes.Total)
		send(peakLive, n.Bytes.Peak)
	}
	usage, contention := c.tenants()
	for _, u := range usage {
		name := label(u.Tenant)
		send(tenantLive, u.Live, name)
		send(tenantCharged, u.Charged, name)
		send(tenantLimit, u.Limit, name)
	}
	for _, x := range contention {
		name := label(x.Tenant)
		send(tenantRefusals, x.Refusals, name)
		send(tenantWaiting, x.Waiting, name)
		send(tenantWaits, x.Waits, name)
		sendFloat(tenantWaited, x.Waited.Seconds(), name)
	}
}

// layer is named for its type, in lower case. The one that stands on nothing is "base".
type layer struct {
	mr.Reporter
	name string
}

func layersOf(r mr.Resource) (layers []layer) {
	for given := true; given; {
		above, stands := r.(interface{ Upstream() mr.Resource })
		if reporter, ok := r.(mr.Reporter); ok {
			name := "base"
			if stands {
				name = strings.ToLower(reflect.Indirect(reflect.ValueOf(r)).Type().Name())
			}
			layers = append(layers, layer{reporter, name})
		}
		if !stands {
			break
		}
		r, given = mr.As[mr.Resource](above.Upstream())
	}
	return layers
}

// label makes a name valid UTF-8, and keeps distinct names distinct: two series
// with the same labels would fail the whole scrape.
func label(name string) string {
	// A name that reads as the quoted form of such a name is quoted too.
	for inner := name; utf8.ValidString(inner); {
		var err error
		if inner, err = strconv.Unquote(inner); err != nil {
			return name
		}
	}
	return strconv.Quote(name)
}
