# CEL rules, each tried on every value of its case. `check` must give the API server's answer for `rules`.
# For `hard_rules` it may also say that it did not evaluate the rule, but it may never give the other answer.
- schema: {type: array, maxItems: 4, items: {type: string, maxLength: 4}, x-kubernetes-list-type: set}
  values: [[a, b], [b, a], [a], [c], []]
  rules: ["'a' in self", "self.join('-') == 'a-b'", "self == ['a']", "size(self + ['z']) == 2", "self.map(x, x + x).exists(x, x == 'aa')", "sets.contains(self, ['a'])", "sets.equivalent(self, ['b', 'a'])", "sets.intersects(self, ['c'])"]
  hard_rules: ["self == ['a', 'b']", "['a', 'b'] == self", "self != ['b', 'a']", "size(self + ['a']) == 2", "self in [['a', 'b']]", "[self].indexOf(['a', 'b']) == 0", "self == ['a', 'b'] || {'a': true}['b']"]
- schema:
    type: object
    properties:
      a: &keyed {type: array, maxItems: 3, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, required: [k], properties: {k: {type: integer}, v: {type: integer}}}}
  values: [{a: [{k: 1, v: 1}, {k: 2, v: 1}]}, {a: [{k: 1, v: 2}]}, {a: []}]
  rules: ["self.a.all(x, self.a.exists_one(y, x.v == y.v))", "self.a == self.a", "self.a.filter(x, x.k > 1).size() == 1"]
  hard_rules: ["size(self.a + self.a) == size(self.a)", "self.a == [self.a[1], self.a[0]]"]
- schema: {type: array, maxItems: 4, items: {type: integer}}
  values: [[1, 2], [2, 1], [2, 2]]
  rules: ["self == [1, 2]", "size(self + self) == 4", self.isSorted(), self.sum() == 3, self.min() == 1, self.max() == 2, self.indexOf(2) == 1, self.lastIndexOf(2) == 0, "self[0] / self[1] == 0", "-self[0] % 2 == -1", "self[?2].orValue(self[0]) == 1"]
  hard_rules: ["self[2] == 1", "1 / (self[0] - 1) == 1", "self.all(i, v, i < v)", "self[0] * 9223372036854775807 > 0"]
- schema: {type: string, maxLength: 60}
  values: ["https://example.com", "HTTPS://u:p@Example.com:443/a/b?x=1&x=2#f", "http://localhost:80/", /a/../b, "http://[::1]:80", example.com, "", "http://", "a b://c"]
  rules: [isURL(self), "isURL(self) && url(self).getScheme() == 'https'", "isURL(self) && url(self).getScheme() == 'http'", "isURL(self) && url(self).getPort() != ''", "isURL(self) && url(self).getHost() in ['Example.com:443', '[::1]:80', '']", "isURL(self) && url(self).getHostname() in ['Example.com', '::1']", "isURL(self) && url(self).getEscapedPath() in ['', '/a/../b']", "isURL(self) && url(self).getQuery() == {'x': ['1', '2']}", "!format.uri().validate(self).hasValue()"]
  hard_rules: ["url(self).getScheme() == ''", "url(self) == url('https://example.com/')"]
- schema: {type: string, maxLength: 60}
  values: ["https://a/b c", "https://a/%41é", "urn:a:b", "https://a:b/", "//a/b", "https://a?x=%zz;y", "https://a#b", "*"]
  rules: [isURL(self)]
  hard_rules: ["url(self).getEscapedPath() == '/b%20c'", "url(self).getHost() == 'a'", "size(url(self).getQuery()) == 0"]
- schema: {type: string, maxLength: 20}
  values: [abc, "a,b,,c", "", é٤, " 12 ", AbÉ]
  rules: ["size(self.split('')) == size(self)", "self.split('', 2) == ['a', 'bc']", "size(self.split(',')) == 4", "self.split(',', 2)[0] == 'a'", "size(self.split(',', -1)) == 1", "self.find('\\\\d+') == ''", "size(self.findAll('\\\\w')) == 3", "size(self.findAll('[a-z]', 2)) == 2", "size(self.findAll('[a-z]', -1)) == 3", "self.matches('^\\\\S+$')", "self.replace(',', '') == 'abc'", "self.replace(',', '', -1) == 'abc'", "self.replace(',', '', 1) == 'ab,,c'", "self.replace('', '-') == '-a-b-c-'", "self.trim() == '12'", "self.lowerAscii() == 'abÉ'", "self.upperAscii() == 'ABC'", "self.indexOf('c') == 2", "self.indexOf('٤') == 1", "self.lastIndexOf(',') == 4", "self.charAt(0) == 'é'", "size(self) > 1 && self.substring(1) == '٤'", "self.contains('b') && self.endsWith('c')", "self < 'b'", "size(bytes(self)) == 4", "string(size(self)) == '3'", "string(self == '') == 'true'"]
  hard_rules: ["self.indexOf('', 9) == 9", "self.lastIndexOf('a', 9) == 0", "size(self.findAll('b*')) == 3", "'%s'.format([self]) == 'abc'", "size(strings.quote(self)) == 5", "int(self) == 12", "self.substring(4) == ''", "string(bytes(self)) == self"]
- schema: {type: string, maxLength: 80}
  values: [a-b, 1a, A_b, a.b, a.io/B, a/b/c, "", a-, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.b, 123e4567e89b12d3a456426614174000, YQ==, "2024-02-29"]
  rules: ["format.dns1123Label().validate(self).hasValue()", "format.dns1123Subdomain().validate(self).hasValue()", "format.dns1035Label().validate(self).hasValue()", "format.labelValue().validate(self).hasValue()", "format.qualifiedName().validate(self).hasValue()", "format.date().validate(self).hasValue()", "format.uuid().validate(self).hasValue()"]
  hard_rules: ["format.dns1123LabelPrefix().validate(self).hasValue()", "format.byte().validate(self).hasValue()", "format.datetime().validate(self).hasValue()", "format.named('uuid').value().validate(self).hasValue()", "size(format.dns1123Label().validate(self).orValue([])) == 1"]
- schema: {type: string, maxLength: 20}
  values: [1.2.3, 1.2.3-rc.1, v1.2.3, "1.2", 01.2.3, a]
  rules: [isSemver(self), "isSemver(self, true)", "isSemver(self) && semver(self).isLessThan(semver('1.2.3'))", "isSemver(self, true) && semver(self, true).patch() == 3", "isSemver(self) && semver(self).major() + semver(self).minor() == 3"]
- schema: {type: string, maxLength: 20}
  values: [1.2.3+a, V1.2.3, 1.2.3.4, 1.2-rc, v1.2.3+a]
  hard_rules: ["isSemver(self, true)", "semver(self).compareTo(semver('1.2.3')) == 0", "semver(self) == semver('1.2.3')"]
- schema: {type: string, maxLength: 20}
  values: [1Gi, 1500m, "1.5", "-1", 1e3, 1GB, 10 Gi, many, ""]
  rules: [isQuantity(self), "isQuantity(self) && quantity(self).isGreaterThan(quantity('1'))", "isQuantity(self) && quantity(self) == quantity('1.5')", "isQuantity(self) && quantity(self).add(1).sub(quantity('2.5')).compareTo(quantity('0')) == 0", "isQuantity(self) && sign(quantity(self)) == 1"]
- schema: {type: string, maxLength: 20}
  values: [" 1", Mi, ., 1000m, "1.0", 1.5n, 100Ei]
  hard_rules: [isQuantity(self), quantity(self).isInteger(), quantity(self).asInteger() == 1, "quantity(self) == quantity('2n')", "quantity(self).isGreaterThan(quantity('9Ei'))"]
- schema: {type: string, maxLength: 45}
  values: [10.0.0.1, "::1", "::FFFF:10.0.0.1", "FE80::1", 224.0.0.1, 0.0.0.0, 10.0.0.0/8, 10.0.0.1/8, "2001:db8::/32", 10.0.0.0/33]
  rules: [isIP(self), "isIP(self) && ip(self).family() == 6", "isIP(self) && ip.isCanonical(self)", "isIP(self) && (ip(self).isLoopback() || ip(self).isUnspecified())", "isIP(self) && ip(self).isGlobalUnicast()", "isIP(self) && (ip(self).isLinkLocalUnicast() || ip(self).isLinkLocalMulticast())", "isIP(self) && cidr('10.0.0.0/8').containsIP(ip(self))", "isCIDR(self) && cidr(self).prefixLength() == 8", "isCIDR(self) && cidr(self) == cidr(self).masked()", "isCIDR(self) && cidr(self).ip().family() == 4", "isCIDR(self) && cidr(self).containsCIDR('10.1.0.0/16')"]
  hard_rules: ["string(ip(self)) == self"]
- {schema: {type: string, maxLength: 45}, values: [010.0.0.1, 010.0.0.0/8, 10.0.0.0/08], rules: [isIP(self)], hard_rules: [isCIDR(self)]}
- schema: {type: string, format: duration}
  values: [90s, 1h30m, 2d, 1w, 1500ms, -5m, "0"]
  rules: ["self > duration('24h')", "self == duration('1.5h')", self.getHours() == 48, self.getSeconds() == 90, self.getMinutes() == 90, "self + duration('1s') < duration('1m')"]
  hard_rules: ["string(self) in ['90s', '5400s', '1.5s']", self.getMilliseconds() == 1500]
- {schema: {type: string, format: duration}, values: [1h2d, 3 days, 30m1h], hard_rules: ["self > duration('24h')"]}
- {schema: {type: string, maxLength: 9}, values: [1h, 1h1d, 1e3s, 1hx], hard_rules: ["duration(self) <= duration('1h')"]}
- schema: {type: string, format: date-time}
  values: ["2024-01-01T00:30:00+02:00", "2024-06-01T22:00:00Z", "2024-06-01T22:00:00.5Z"]
  rules: [self.getHours() == 22, self.getFullYear() == 2024, self.getMonth() == 11, self.getDate() == 31, self.getDayOfMonth() == 0, self.getDayOfWeek() == 0, self.getDayOfYear() == 364, self.getMinutes() + self.getSeconds() == 30, "self == timestamp('2024-06-02T00:00:00+02:00')", "self - timestamp('2024-01-01T00:00:00Z') > duration('1h')", "timestamp('2024-01-01T00:30:00+02:00').getHours() == self.getHours()"]
  hard_rules: ["self.getHours('+02:00') == 0", "self.getHours('Europe/Paris') == 0", "string(self).endsWith('Z')", int(self) > 1704067200]
- schema: {type: number}
  values: [1, 2.5, 1.0e+21]
  rules: [self > 2, self * 2.0 == 5.0, "self < 9.0 && int(self) == 2", double(1) == self, type(self) == double]
  hard_rules: ["string(self) in ['1', '2.5', '1e+21']", int(self) > 0, uint(self) == 2u]
- schema: {type: object, maxProperties: 3, additionalProperties: {type: integer, nullable: true}}
  values: [{a: 1}, {a: 2, b: 1}, {}]
  rules: [has(self.a), "self.all(k, self[k] == 1)", "self == {'a': 1}", "self[?'b'].or(self[?'a']).orValue(0) == 1", "self.a == 1 || size(self) == 0", "self.?a == optional.of(1)", "self.?a != self.?b", "has(self.a) && has(self.b) && self.a + self.b == size(self) + 1", "self.all(k, k in self)"]
  hard_rules: ["self.?a.optMap(x, x + 1).orValue(0) == 2", "self.exists(k, v, v == 2)"]
