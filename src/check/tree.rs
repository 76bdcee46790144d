//! A tree that grows at its leaves and answers ancestor queries in logarithmic time.

pub(super) const ROOT: u32 = 0;

#[derive(Clone, Copy, Default)]
struct Link {
    parent: u32,
    /// An ancestor at a skew-binary distance.
    jump: u32,
    depth: u32,
}

pub(super) struct Tree(Vec<Link>);

impl Tree {
    pub fn new() -> Self {
        Self(vec![Link::default()])
    }

    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    fn link(&self, node: u32) -> Link {
        self.0[node as usize]
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.link(node).parent
    }

    pub fn add(&mut self, parent: u32) -> u32 {
        let above = self.link(parent);
        let far = self.link(above.jump);
        let even = above.depth - far.depth == far.depth - self.link(far.jump).depth;
        self.0.push(Link { parent, jump: if even { far.jump } else { parent }, depth: above.depth + 1 });
        self.len() - 1
    }

    fn climb(&self, mut node: u32, depth: u32) -> u32 {
        while self.link(node).depth > depth {
            let link = self.link(node);
            node = if self.link(link.jump).depth >= depth { link.jump } else { link.parent };
        }
        node
    }

    /// Whether `upper` is `lower` or one of its ancestors.
    pub fn is_above(&self, upper: u32, lower: u32) -> bool {
        upper == lower || upper == ROOT || self.climb(lower, self.link(upper).depth) == upper
    }

    /// The lowest node that is above both.
    pub fn meet(&self, a: u32, b: u32) -> u32 {
        let (mut a, mut b) = (self.climb(a, self.link(b).depth), self.climb(b, self.link(a).depth));
        while a != b {
            let (left, right) = (self.link(a), self.link(b));
            (a, b) = if left.jump == right.jump { (left.parent, right.parent) } else { (left.jump, right.jump) };
        }
        a
    }
}
