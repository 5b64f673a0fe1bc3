# Schemas of single fields, each with values on both sides of its rules. The API server says which side is which.
# `since` is the first minor version of Kubernetes that a case runs on.
# Values that `check` leaves to the server, and reports as unknown, are not here.
- {schema: {type: integer}, values: [1, 2.0, 2.5, "1", true, null, 9007199254740993, 1.0e+30]}
- {schema: {type: integer, format: int32}, values: [2147483647, 2147483648, 1.5]}
- {schema: {type: integer, format: int32, maximum: 4294967295}, values: [1, 4294967295]}
- {schema: {type: number, format: float}, values: [1.5, 3.5e+38]}
- {schema: {type: integer, minimum: 0.5}, values: [0, 1]}
- {schema: {type: number}, values: [1, 1.5, "1.5"]}
- {schema: {type: string}, values: ["", 1, [], {}, null]}
- {schema: {type: boolean}, values: [false, "true", 0]}
- {schema: {type: string, default: a, enum: [a, b]}, values: [b, c, null]}
- {schema: {type: string, nullable: true, minLength: 1}, values: [a, "", null]}
- {schema: {type: string, nullable: true, enum: [a]}, values: [a, null]}
- {schema: {type: string, nullable: true, enum: [a, null]}, values: [a, null]}
- {schema: {type: number, enum: [1, 2.5]}, values: [1.0, 2.5, 2]}
- {schema: {type: integer, minimum: 2, maximum: 4, exclusiveMaximum: true}, values: [1, 2, 3, 4]}
- {schema: {type: number, minimum: 0.5, exclusiveMinimum: true, multipleOf: 0.1}, values: [0.5, 0.7, 0.75]}
- {schema: {type: number, minimum: 0.5}, values: [0, 0.25, -1]}
- {schema: {type: string, maxLength: 2}, values: [éé, abc]}
- {schema: {type: string, pattern: '^[\w-.]+\d$'}, values: [a-1, é1, a٤, "a1\n"]}
- {schema: {type: string, pattern: '{{[[:alpha:]]+}}'}, values: ["x{{a}}", "{a}"]}
- schema: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: '%$', minimum: 1}
  values: [1, 0, 5%, "5", 1.5, true, {}]
- {schema: {x-kubernetes-preserve-unknown-fields: true}, values: [1, [null], {a: null}, null]}

# Formats
- {schema: {type: string, format: unheard-of}, values: [a]}
- {schema: {type: string, format: byte}, values: [YQ==, YWJj, YQ, "", a-_b]}
- {schema: {type: string, format: date}, values: ["2024-02-29", "2023-02-29", "2024-2-9"]}
- schema: {type: string, format: date-time}
  values: ["2024-01-01T10:00:00Z", "2024-01-01t10:00:00.5+01:00", "2024-01-01T10:00:00", "2024-01-01T24:00:00Z", "2024-01-01", ""]
- {schema: {type: string, format: duration}, values: [1h30m, "0", 3 days, 1w, P1D, "5", 1y, soon, ""]}
- {schema: {type: string, format: email}, values: [a@b, A B <a@example.com>, a.@b, a, a b@c]}
- {schema: {type: string, format: hostname}, values: [a, a-b, my-host, my-host.example.com, a.b, a.b1, 10.0.0.1, a_b.com, example.com., é.fr]}
- {schema: {type: string, format: ipv4}, values: [10.0.0.1, 010.0.0.1, "::ffff:10.0.0.1", 10.0.0.256, "::1"]}
- {schema: {type: string, format: ipv6}, values: ["::1", "::ffff:10.0.0.1", "fe80::1%lo", 10.0.0.1]}
- {schema: {type: string, format: cidr}, values: [10.0.0.1/8, 010.0.0.0/08, "::/128", 10.0.0.0/33, 10.0.0.0]}
- {schema: {type: string, format: mac}, values: ["00:1a:2B:3c:4d:5e", 001a.2b3c.4d5e, "00:1a:2b:3c:4d", "00-1a:2b:3c:4d:5e"]}
- schema: {type: string, format: uri}
  values: ["https://u@example.com:1/a b?%", /a, "urn:a", example.com, "https://a b/", "https://a:b/", /%zz, "", "https://[::1]:80", "https://a#b"]
- {schema: {type: string, format: uuid}, values: [123E4567e89b12d3a456426614174000, 123e4567-e89b-12d3-a456-42661417400]}
- {schema: {type: string, format: uuid4}, values: [123e4567-e89b-42d3-a456-426614174000, 123e4567-e89b-42d3-c456-426614174000]}
- {schema: {type: string, format: ssn}, values: [111-11-1111, "111111111"]}
- {schema: {type: string, format: hexcolor}, values: ["#fff", ffffff, "#ffff"]}
- {schema: {type: string, format: rgbcolor}, values: ["rgb(0, 25,255)", "rgb(0,0,256)"]}
- {schema: {type: string, format: bsonobjectid}, values: [507f1f77bcf86cd799439011, 507f]}
- {schema: {type: string, format: k8s-short-name}, values: [a-b, A]}
- {schema: {type: string, format: k8s-long-name}, values: [a.b]}

# Lists
- {schema: {type: array, items: {type: string}, minItems: 1, maxItems: 2}, values: [[a, a], [], [a, b, c], [null], a]}
- {schema: {type: array, items: {type: string, default: a}}, values: [[null]]}
- {schema: {type: array, items: {type: integer}, x-kubernetes-list-type: set}, values: [[1, 2], [1, 1]]}
- schema:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [port, protocol]
    items:
      type: object
      required: [port]
      properties: {port: {type: integer}, protocol: {type: string, default: TCP}, weight: {type: integer, minimum: 1}}
  values:
    - [{port: 1}, {port: 1, protocol: UDP}]
    - [{port: 1}, {port: 1, protocol: TCP}]
    - [{port: 1, weight: 1}, {port: 1, weight: 2}]
    - [{port: 1, weight: 0}]
    - [{port: 1, weight: 1}, {port: 1, weight: 0}]
    - [{protocol: UDP}]

# Objects
- schema: {type: object, required: [a, b], properties: {a: {type: string}, b: {type: integer, default: 1}}}
  values: [{a: x}, {a: x, b: null}, {b: 1}, {a: null}, {a: x, c: 1}, {a: x, c: null}]
- {schema: {type: object}, values: [{}, {a: 1}, []]}
- {schema: {type: object, maxProperties: 1, additionalProperties: {type: string}}, values: [{a: x}, {a: x, b: z}, {a: 1}, {a: null}]}
- {schema: {type: object, additionalProperties: true}, values: [{a: 1}, {a: {b: 1}}]}
- schema: {type: object, x-kubernetes-preserve-unknown-fields: true, required: [a], properties: {a: {type: object, properties: {b: {type: string}}}}}
  values: [{a: {}, c: 1}, {a: {c: 1}}, {}, {c: 1}]
- schema: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}], not: {properties: {a: {pattern: '^\d'}}, required: [a]}}
  values: [{a: x}, {a: "1"}, {a: x, b: z}, {}]
- {schema: {type: string, anyOf: [{format: ipv4}, {format: ipv6}]}, values: ["::1", a]}
- schema: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
  values:
    - {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {a/b: c}}, spec: {}}
    - {kind: Pod}
    - {apiVersion: v1, kind: ""}
    - {apiVersion: a/b/c, kind: Pod}
    - {apiVersion: v1, kind: a b}
    - {apiVersion: v1, kind: Pod, metadata: {lables: {}}}
    - {apiVersion: v1, kind: Pod, metadata: {name: a/b}}
    - {apiVersion: v1, kind: Pod, metadata: {namespace: A}}
    - {apiVersion: v1, kind: Pod, metadata: {labels: {a: b c}}}
    - {apiVersion: v1, kind: Pod, metadata: {annotations: {a b: c}}}
    - {apiVersion: v1, kind: Pod, metadata: {labels: {a: 1}}}

# CEL
- {schema: {type: integer, x-kubernetes-validations: [{rule: self >= 2}]}, values: [2, 1, a], since: 25}
- {schema: {type: number, x-kubernetes-validations: [{rule: self / 2.0 > 0.4}]}, values: [1, 0.5], since: 25}
- {schema: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "size(self) < 3 && self.matches('^\\\\D+$')"}]}, values: [é٤, abc, "1"], since: 25}
- {schema: {type: string, nullable: true, maxLength: 9, x-kubernetes-validations: [{rule: "self == 'a'"}]}, values: [null, b], since: 25}
- {schema: {type: string, format: duration, x-kubernetes-validations: [{rule: "self < duration('1h')"}]}, values: [5m, 90m], since: 25}
- schema: {type: string, format: date-time, x-kubernetes-validations: [{rule: self.getFullYear() > 2020}]}
  values: ["2021-06-01T00:00:00Z", "2019-06-01T00:00:00Z"]
  since: 25
- schema: {x-kubernetes-int-or-string: true, x-kubernetes-validations: [{rule: "type(self) == int ? self > 0 : self == 'all'"}]}
  values: [1, 0, all, none]
  since: 25
- schema:
    type: object
    properties: {min_size: {type: integer}, max-size: {type: integer, default: 5}, namespace: {type: string, nullable: true}}
    x-kubernetes-validations: [{rule: self.min_size <= self.max__dash__size}, {rule: "!has(self.__namespace__)"}]
  values: [{min_size: 5}, {min_size: 6}, {}, {min_size: 1, namespace: null}, {min_size: 1, namespace: a}]
  since: 25
- schema: {type: array, maxItems: 4, items: {type: integer}, x-kubernetes-validations: [{rule: "self.all(a, self.exists_one(b, a == b))"}]}
  values: [[1, 2], [1, 1], []]
  since: 25
- schema: {type: object, maxProperties: 4, additionalProperties: {type: integer}, x-kubernetes-validations: [{rule: "self['a.b/c'] > 0"}]}
  values: [{a.b/c: 1}, {a.b/c: 0}, {}]
  since: 25
- schema: {type: object, properties: {a: {type: object, properties: {b: {type: integer}}}}, x-kubernetes-validations: [{rule: "self.?a.b.orValue(5) > 1"}]}
  values: [{}, {a: {}}, {a: {b: 1}}]
  since: 30
- schema: {type: string, maxLength: 20, x-kubernetes-validations: [{rule: "isQuantity(self) ? quantity(self).isLessThan(quantity('1Gi')) : isIP(self)"}]}
  values: [1Mi, 2Gi, "::1", a]
  since: 34
- {schema: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}, values: [1], since: 25}
- {schema: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf && self > 1}]}, values: [2, 1], since: 25}
