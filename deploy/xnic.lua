-- A Wireshark dissector for xnic's wire version 2, as docs/wire.md specifies it:
--     tshark -X lua_script:deploy/xnic.lua -r FILE
-- It uses no bit operators, which the Lua of older Wiresharks lacks.

local xnic = Proto("xnic", "xnic")

local KINDS = { "ordered", "bulk", "hello", "welcome", "refusal", "reset", "referral" }
local ORDERED, BULK, HELLO = 1, 2, 3
local VERSION, HELLO_SIZE = 2, 97
local FRAMES = { "ping", "stream", "path probe", "report", "challenge", "response", "unhurried stream", "padding", "feedback", [0x80] = "ack" }
local STREAM, UNHURRIED, PADDING, FEEDBACK, ACK = 2, 7, 8, 9, 0x80
local TRUNK_KINDS = { [0] = "hang up", "records", "piece", "ping", "ack", "open", "close", "block", "release", "block ack" }
local TRUNK_RECORDS = 1

-- A record's name and words. Those with a payload say so.
local RECORDS = {
	{ "short", "tag", payload = true },
	{ "eager", "tag size", payload = true },
	{ "more", "", payload = true },
	{ "announce", "tag size id" },
	{ "grant", "id transfer length" },
	{ "payload", "id", payload = true },
	{ "push", "id", payload = true },
	{ "done", "id" },
	{ "abort", "id reason" },
	{ "withdraw", "id reason" },
	{ "open", "largest credit" },
	{ "credit", "amount occasion envelopes" },
	{ "want", "charge" },
	{ "recall", "" },
	{ "return", "amount" },
	{ "flush", "id" },
	{ "flushed", "id progress" },
	{ "bye", "received reason requests" },
	{ "put", "id region secret offset length", payload = true },
	{ "get", "id region secret offset length" },
	{ "fetch-add", "id region secret offset delta" },
	{ "swap", "id region secret offset old new" },
	{ "result", "id value", payload = true },
	{ "retire", "" },
	{ "unpaid", "id" },
	{ "leave", "charge" },
	{ "invite", "" },
	{ "early", "" },
	{ "decline", "id" },
	{ "knock", "" },
	{ "backlog", "limit" },
	{ "connect", "socket" },
	{ "data", "socket", payload = true },
	{ "chunk", "id size socket" },
	{ "window", "socket limit" },
	{ "blocked", "socket" },
	{ "shut", "socket how" },
	{ "request", "id size call terms", payload = true },
	{ "reply", "id size call outcome", payload = true },
	{ "part", "", payload = true },
	{ "cancel", "call" },
	{ "supersede", "" },
	{ "offer", "tag size id" },
	{ "atomic", "id region secret offset operation", payload = true },
}
local RECORD_OPEN, RECORD_CONTEXT = 11, 0x40

local RECORD_HEADER, TRUNK_HEADER, CRC, SEAL = 3, 11, 4, 16
local WRAP, FIRST_OFFSET, FIRST_NUMBER = 2 ^ 32, 2 ^ 32 - 1024, 2 ^ 32 - 16
local STREAM_WINDOW = 2 ^ 20

---- Fields

local f, sizes = {}, {}

local function number(name, size, label, names, mask)
	f[name] = ProtoField["uint" .. 8 * size]("xnic." .. name, label, base.DEC, names, mask)
	sizes[name] = size
end

local function bytes(name, size, label)
	f[name], sizes[name] = ProtoField.bytes("xnic." .. name, label), size
end

number("kind", 1, "Kind", KINDS, 0x07)
local FLAGS = {
	{ "closing", "Closing", 0x08 },
	{ "ack_now", "Ack now", 0x10 },
	{ "via_kernel", "Via kernel (in a GSO batch)", 0x20 },
	{ "rss_miss", "RSS miss", 0x40 },
	{ "other_port", "Other port", 0x80 },
}
for _, flag in ipairs(FLAGS) do
	f[flag[1]] = ProtoField.bool("xnic." .. flag[1], flag[2], 8, nil, flag[3])
end
f.conn, sizes.conn = ProtoField.uint32("xnic.conn", "Connection id", base.HEX), 4
number("number", 4, "Packet number, low bits")
number("transfer", 8, "Transfer")
number("offset", 8, "Offset")
number("version", 1, "Version")
bytes("key_id", 8, "Key id")
bytes("noise", 83, "Noise message")
bytes("echo", 16, "Echo")
bytes("token", 16, "Reset token")
number("port", 2, "The manager's port")
number("refusal", 1, "Reason", { "version", "key", "protection", "full", "closing", "own incarnation", "not a rank", "only trunks" })
bytes("sealed", nil, "Sealed body")
bytes("seal", SEAL, "Seal")
bytes("crc", CRC, "CRC-32C")
bytes("data", nil, "Data")
number("frame", 1, "Frame", FRAMES)
number("ack.lane", 1, "Lane", { [0] = "ordered", "bulk" }, 0x40)
number("ack.largest", 4, "Largest number, low bits")
number("ack.delay", 1, "Delay, in 4 us")
number("ack.length", 2, "Run")
number("ack.gap", 2, "Gap")
number("feedback.epoch", 1, "Epoch")
number("feedback.ect", 4, "Packets with ECT")
number("feedback.ce", 4, "Packets marked")
number("feedback.window", 2, "Window")
number("feedback.idle_window", 2, "Idle window")
number("stream.offset", 4, "Offset, low bits")
f["stream.repeat"] = ProtoField.bool("xnic.stream.repeat", "Seen before")
number("probe.round", 2, "Round")
number("probe.index", 1, "Index")
number("probe.arrived", 1, "Arrived")
number("probe.direct", 1, "Direct")
number("probe.queues", 2, "Queues")
bytes("path.token", 8, "Token")
number("trunk", 1, "Trunk frame", TRUNK_KINDS)
number("trunk.length", 2, "Length")
number("trunk.source", 2, "Source port")
number("trunk.destination", 2, "Destination port")
number("trunk.ack", 4, "Ack")
number("trunk.sender", 8, "The sender's nonce")
number("trunk.receiver", 8, "The receiver's nonce")
number("trunk.reason", 1, "Reason", { "closed", "nobody", "refused", "wrong key", "died", "unreachable", "cut", "trunk ended", "shared address" })
number("trunk.block", 8, "Block")
number("trunk.size", 4, "Size")
f["trunk.text"] = ProtoField.string("xnic.trunk.text", "Text")
number("record.space", 4, "Matching space")
number("record.side_data", 8, "Side data")
bytes("record.payload", nil, "Payload")

local record_names = {}
for kind, record in ipairs(RECORDS) do
	record_names[kind], record.words = record[1], {}
	for word in record[2]:gmatch("%S+") do
		local name = "record." .. word
		table.insert(record.words, name)
		if not f[name] then
			number(name, 8, (word:gsub("^.", string.upper)))
		end
	end
end
number("record", 1, "Record", record_names)

local malformed = ProtoExpert.new("xnic.malformed", "Malformed", expert.group.MALFORMED, expert.severity.ERROR)
local fields = {}
for _, field in pairs(f) do
	table.insert(fields, field)
end
xnic.fields, xnic.experts = fields, { malformed }

-- What follows the first byte of each kind of datagram, frame and trunk frame.
local HEADERS = {
	{ "conn", "number" },
	{ "conn", "number", "transfer", "offset" },
	{ "version", "key_id", "conn", "noise" },
	{ "conn", "noise" },
	{ "conn", "echo", "refusal" },
	{ "conn", "token" },
	{ "conn", "echo", "port" },
}
local FEEDBACK_FIELDS = { "feedback.epoch", "feedback.ect", "feedback.ce", "feedback.window", "feedback.idle_window" }
local FRAME_FIELDS = {
	{},
	{ "stream.offset" },
	{ "probe.round", "probe.index" },
	{ "probe.round", "probe.arrived", "probe.direct", "probe.queues" },
	{ "path.token" },
	{ "path.token" },
	{ "stream.offset" },
}
local TRUNK_FIELDS = {
	[2] = { "transfer", "offset" },
	[5] = { "trunk.sender", "trunk.receiver" },
	[6] = { "trunk.sender", "trunk.receiver", "trunk.reason" },
	[7] = { "trunk.block", "transfer", "offset", "trunk.size" },
	[8] = { "trunk.block" },
}

-- show adds consecutive fields, and returns where they end, or nil if that is past stop.
local function show(tree, tvb, at, stop, names)
	for _, name in ipairs(names) do
		if not at then
			return nil
		elseif at + sizes[name] > stop then
			tree:add_proto_expert_info(malformed, "Cut short before xnic." .. name)
			return nil
		end
		tree:add_le(f[name], tvb(at, sizes[name]))
		at = at + sizes[name]
	end
	return at
end

local function show_rest(tree, tvb, at, stop, name)
	if at and at < stop then
		tree:add(f[name], tvb(at, stop - at))
	end
end

-- branch adds an item for a kind, which spans all that the kind stands for.
local function branch(tree, tvb, at, stop, name, kind)
	return tree:add(f[name], tvb(at, 1), kind):set_len(stop - at)
end

---- Records and trunk frames

local function show_record(tree, tvb, at, stop, summary)
	local first = tvb(at, 1):uint()
	local has_context = first % 0x80 >= RECORD_CONTEXT
	local kind = has_context and first - RECORD_CONTEXT or first
	local record, item = RECORDS[kind], branch(tree, tvb, at, stop, "record", kind)
	if not record then
		item:add_proto_expert_info(malformed, "Unknown record")
		return
	end
	local words = show(item, tvb, at + RECORD_HEADER, stop, has_context and { "record.space", "record.side_data" } or {})
	local payload = show(item, tvb, words, stop, record.words)
	if payload and payload < stop and not record.payload then
		item:add_proto_expert_info(malformed, "This record has no payload")
	end
	show_rest(item, tvb, payload, stop, "record.payload")
	local tagged = payload and record.words[1] == "record.tag"
	table.insert(summary, record[1] .. (tagged and " tag=" .. tostring(tvb(words, 8):le_uint64()) or ""))
end

-- show_units shows records or trunk frames, which both have their length after their kind.
local function show_units(tree, tvb, at, stop, header, show_unit, summary)
	while at < stop do
		local size = at + header <= stop and header + tvb(at + 1, 2):le_uint()
		if not size or at + size > stop then
			tree:add_proto_expert_info(malformed, "A record is cut short")
			return
		end
		show_unit(tree, tvb, at, at + size, summary)
		at = at + size
	end
end

local function show_trunk_frame(tree, tvb, at, stop, summary)
	local kind = tvb(at, 1):uint()
	local item = branch(tree, tvb, at, stop, "trunk", kind)
	table.insert(summary, ("[%d>%d] %s"):format(tvb(at + 3, 2):le_uint(), tvb(at + 5, 2):le_uint(), TRUNK_KINDS[kind] or "?"))
	at = show(item, tvb, at + 1, stop, { "trunk.length", "trunk.source", "trunk.destination", "trunk.ack" })
	if kind == TRUNK_RECORDS then
		show_units(item, tvb, at, stop, RECORD_HEADER, show_record, summary)
	elseif TRUNK_KINDS[kind] then
		show_rest(item, tvb, show(item, tvb, at, stop, TRUNK_FIELDS[kind] or {}), stop, TRUNK_KINDS[kind] == "close" and "trunk.text" or "data")
	else
		item:add_proto_expert_info(malformed, "Unknown trunk frame")
	end
end

---- The stream

-- Wireshark makes one pass in order, and later ones in any. The first fills these.
local stations -- the addresses and ports that have taken part in a handshake
local flows -- one direction of a connection, by the id alone, since its addresses may change
local outcomes -- what each packet did to its stream

function xnic.init()
	stations, flows, outcomes = {}, {}, {}
end

-- distance returns how far an offset lies beyond the next byte of a flow.
local function distance(flow, offset)
	return (offset - flow.next + WRAP / 2) % WRAP - WRAP / 2
end

-- append adds to a flow what a piece has that is new, unless it comes early.
local function append(flow, offset, piece)
	local ahead = distance(flow, offset)
	if ahead <= 0 and ahead + #piece > 0 then
		flow.pending, flow.next = flow.pending .. piece:sub(1 - ahead), (offset + #piece) % WRAP
	end
	return ahead <= 0
end

local function append_early(flow)
	repeat
		local before = flow.next
		for offset, piece in pairs(flow.early) do
			if append(flow, offset, piece) then
				flow.early[offset] = nil
			end
		end
	until flow.next == before
end

-- take_units removes the whole records or trunk frames from what a flow has pending.
local function take_units(flow)
	local pending, taken = flow.pending, 0
	if not flow.header and #pending > 0 then
		flow.header = pending:byte(1) == RECORD_OPEN and RECORD_HEADER or TRUNK_HEADER
	end
	while #pending - taken >= RECORD_HEADER do
		local size = flow.header + pending:byte(taken + 2) + 256 * pending:byte(taken + 3)
		if taken + size > #pending then
			break
		end
		taken = taken + size
	end
	flow.pending = pending:sub(taken + 1)
	return pending:sub(1, taken)
end

local function reassemble(flow, offset, piece)
	local ahead = distance(flow, offset)
	if ahead + #piece <= 0 then
		return { repeated = true }
	elseif not append(flow, offset, piece) then
		if ahead <= STREAM_WINDOW and #piece > #(flow.early[offset] or "") then
			flow.early[offset] = piece
		end
		return {}
	end
	append_early(flow)
	local units = take_units(flow)
	return units == piece and { in_place = true } or { units = units }
end

local function show_stream(tree, tvb, pinfo, at, stop, flow, summary)
	if not outcomes[pinfo.number] then
		outcomes[pinfo.number] = reassemble(flow, tvb(at - 4, 4):le_uint(), tvb:raw(at, stop - at))
	end
	local outcome = outcomes[pinfo.number]
	local show_unit = flow.header == TRUNK_HEADER and show_trunk_frame or show_record
	if outcome.in_place then
		show_units(tree, tvb, at, stop, flow.header, show_unit, summary)
		return
	end
	show_rest(tree, tvb, at, stop, "data")
	if outcome.repeated then
		tree:add(f["stream.repeat"], true):set_generated()
		table.insert(summary, "seen before")
	elseif outcome.units and #outcome.units > 0 then
		local whole = ByteArray.new(outcome.units, true):tvb("Reassembled stream")
		show_units(tree, whole, 0, whole:len(), flow.header, show_unit, summary)
	end
end

---- Packets

local function show_ack(tree, tvb, at, stop)
	local first = tvb(at, 1):uint()
	local item = branch(tree, tvb, at, math.min(at + 8 + 4 * (first % 0x40), stop), "frame", ACK)
	item:add(f["ack.lane"], tvb(at, 1))
	at = show(item, tvb, at + 1, stop, { "ack.largest", "ack.delay", "ack.length" })
	for _ = 1, first % 0x40 do
		at = show(item, tvb, at, stop, { "ack.gap", "ack.length" })
	end
	return at
end

local function show_frames(tree, tvb, pinfo, at, stop, flow, summary)
	while at and at < stop and tvb(at, 1):uint() >= ACK do
		table.insert(summary, "ack")
		at = show_ack(tree, tvb, at, stop)
	end
	if at and at + 14 <= stop and tvb(at, 1):uint() == FEEDBACK then
		at = show(branch(tree, tvb, at, at + 14, "frame", FEEDBACK), tvb, at + 1, stop, FEEDBACK_FIELDS)
	end
	if at and at + 3 <= stop and tvb(at, 1):uint() == PADDING then
		local after = math.min(at + 3 + tvb(at + 1, 2):le_uint(), stop)
		branch(tree, tvb, at, after, "frame", PADDING)
		at = after
	end
	if not at or at >= stop then
		return
	end
	local kind = tvb(at, 1):uint()
	local item = branch(tree, tvb, at, stop, "frame", kind)
	if not FRAME_FIELDS[kind] then
		item:add_proto_expert_info(malformed, "Unknown frame")
		return
	end
	table.insert(summary, FRAMES[kind])
	at = show(item, tvb, at + 1, stop, FRAME_FIELDS[kind])
	if (kind == STREAM or kind == UNHURRIED) and at and at < stop then
		show_stream(item, tvb, pinfo, at, stop, flow, summary)
	end
end

-- The handshake hides the protection. But the first ordered packet of a trusted flow is
-- too short for a seal, or else shows the number or offset at which every flow starts.
local function proves_trusted(tvb, at)
	if tvb:len() < at + SEAL then
		return true
	end
	local first, word = tvb(at, 1):uint(), tvb(at + 1, 4):le_uint()
	if first == ACK then
		return word >= FIRST_NUMBER and tvb(at + 7, 1):uint() == 0
	end
	return (first == STREAM or first == UNHURRIED) and word == FIRST_OFFSET
end

local function destination(pinfo)
	return tostring(pinfo.dst) .. " " .. pinfo.dst_port
end

local function source(pinfo)
	return tostring(pinfo.src) .. " " .. pinfo.src_port
end

local function show_body(tree, tvb, pinfo, kind, at, summary)
	local key = tvb(1, 4):le_uint()
	flows[key] = flows[key] or { next = FIRST_OFFSET, pending = "", early = {} }
	local flow = flows[key]
	if not flow.trusted_from and kind == ORDERED and proves_trusted(tvb, at) then
		flow.trusted_from = pinfo.number
	end
	local trusted = flow.trusted_from and flow.trusted_from <= pinfo.number
	local stop = math.max(at, tvb:len() - (trusted and CRC or SEAL))
	if not trusted then
		show_rest(tree, tvb, at, stop, "sealed")
		table.insert(summary, "sealed")
	elseif kind == BULK then
		show_rest(tree, tvb, at, stop, "data")
	else
		show_frames(tree, tvb, pinfo, at, stop, flow, summary)
	end
	show(tree, tvb, stop, tvb:len(), { trusted and "crc" or "seal" })
end

local function kind_of(tvb)
	local first = tvb:len() > 0 and tvb(0, 1):uint() or 0
	return KINDS[first % 8] and first % 8
end

function xnic.dissector(tvb, pinfo, root)
	local kind = kind_of(tvb)
	if not kind then
		return 0
	end
	local tree, summary = root:add(xnic, tvb()), { KINDS[kind] }
	tree:add(f.kind, tvb(0, 1))
	for _, flag in ipairs(kind <= BULK and FLAGS or {}) do
		tree:add(f[flag[1]], tvb(0, 1))
	end
	local at = show(tree, tvb, 1, tvb:len(), HEADERS[kind])
	if at and kind <= BULK then
		summary[1] = ("%s #%.0f"):format(KINDS[kind], tvb(5, 4):le_uint())
		if tvb:len() == tvb:reported_len() then -- or else the capture has only its start
			show_body(tree, tvb, pinfo, kind, at, summary)
		end
	end
	pinfo.cols.protocol, pinfo.cols.info = "xnic", table.concat(summary, ", ")
	return tvb:len()
end

-- xnic has no port of its own, so a station is known by its handshake.
local function recognize(tvb, pinfo, root)
	local kind = kind_of(tvb)
	if kind == HELLO and tvb:len() == HELLO_SIZE and tvb(1, 1):uint() == VERSION then
		stations[source(pinfo)], stations[destination(pinfo)] = true, true
	end
	if not kind or not (stations[source(pinfo)] or stations[destination(pinfo)]) then
		return false
	end
	xnic.dissector(tvb, pinfo, root)
	return true
end

xnic:register_heuristic("udp", recognize)
DissectorTable.get("udp.port"):add_for_decode_as(xnic)
