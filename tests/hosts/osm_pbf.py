"""Just enough of the OpenStreetMap PBF format to give tilemaker an input."""
import zlib


def varint(value):
    low, rest = value & 0x7F, value >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def packed(values):
    return b"".join(map(varint, values))


def deltas(values):
    steps = (after - before for before, after in zip([0, *values], values, strict=False))
    return packed((step << 1) ^ (step >> 63) for step in steps)


def blob(kind, message):
    body = field(2, len(message)) + field(3, zlib.compress(message))
    header = field(1, kind) + field(3, len(body))
    return len(header).to_bytes(4, "big") + header + body


def encode(nodes, ways):
    """nodes: (id, latitude, longitude, tags); ways: (id, node ids, tags)."""
    index = {"": 0}

    def strings(texts):
        return [index.setdefault(text, len(index)) for text in texts]

    def block(group):
        table = b"".join(field(1, text.encode()) for text in index)
        return blob(b"OSMData", field(1, table) + field(2, group))

    ids, latitudes, longitudes, tag_sets = zip(*nodes, strict=False)
    tag_ids = [n for tags in tag_sets for n in strings([*sum(tags.items(), ()), ""])]
    node_group = field(2, field(1, deltas(ids))
                       + field(8, deltas([round(d * 1e7) for d in latitudes]))
                       + field(9, deltas([round(d * 1e7) for d in longitudes]))
                       + field(10, packed(tag_ids)))
    way_group = b"".join(
        field(3, field(1, way) + field(2, packed(strings(tags)))
              + field(3, packed(strings(tags.values()))) + field(8, deltas(refs)))
        for way, refs, tags in ways)
    header = field(4, b"OsmSchema-V0.6") + field(4, b"DenseNodes")
    return blob(b"OSMHeader", header) + block(node_group) + block(way_group)
