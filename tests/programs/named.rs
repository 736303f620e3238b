mod shop {
    pub struct Basket;

    impl Basket {
        #[inline(never)]
        pub fn add(&self) {
            for step in 0..300_000_000u64 {
                unsafe { std::ptr::read_volatile(&step) };
            }
        }
    }
}

fn main() {
    shop::Basket.add();
}
